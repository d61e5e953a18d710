#include "report/phrases.h"

#include <csignal>

#include "cli/progress.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

Arm arm_with(int passed, int segfaults, int failed = 0) {
  Arm arm{.stop = Stop::planned};
  arm.tally.add(Outcome::passed, 0, Role::clean, passed);
  arm.tally.add(Outcome::crashed, SIGSEGV, Role::fault, segfaults);
  arm.tally.add(Outcome::failed, 0, Role::other, failed);
  return arm;
}

TEST(Headline, ACleanResultCarriesItsBound) {
  EXPECT_EQ(headline(arm_with(30, 0), 0.95),
            "No fault in 30 trials. The rate could still be as high as 9.5% (95% confidence).");
}

TEST(Headline, AFaultHasItsRateAndInterval) {
  EXPECT_EQ(headline(arm_with(27, 3), 0.95),
            "Crashed with SIGSEGV (exit 139) in 3 of 30 trials (10.0%, 95% interval 2.1% to 26.5%).");
}

TEST(Headline, FailuresDoNotTightenTheBound) {
  EXPECT_THAT(headline(arm_with(1, 0, 29), 0.95), HasSubstr("as high as 95.0%"));
  EXPECT_THAT(headline(arm_with(0, 0, 30), 0.95), HasSubstr("says nothing"));
}

TEST(UsableTrials, OnlyASearchSetsFailuresAside) {
  Arm arm = arm_with(0, 20, 4);
  EXPECT_EQ(usable_count(arm).n, 24);
  arm.spec.schedule.searched = true;
  EXPECT_EQ(usable_count(arm).n, 20);
}

TEST(Percent, NeverRoundsToCertainty) {
  EXPECT_EQ(percent(0.0000031), "0.00031%");
  EXPECT_EQ(percent(0.99983), "99.983%");
  EXPECT_EQ(percent(0.00997), "1.0%");
  EXPECT_EQ(percent(1), "100%");
}

TEST(ProgressLine, ShowsBoundsThatMayBeWatched) {
  Arm arm = arm_with(27, 3);
  arm.spec.schedule.trials = 60;
  EXPECT_EQ(progress_text(arm, 0.95, Seconds(200), 10),
            "[#####-----] 30/60  3 faults, 10.0% (0.80% to 34.7%)  3m20s left");
}

}  // namespace
}  // namespace crashrate
