#include "campaign/run_cases.h"

#include "testing/model_world.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class RunCases : public Sandbox {
 protected:
  [[nodiscard]] Arm arm_after(const Case& spec,
                              const std::function<Outcome(std::int64_t)>& outcome_of) const {
    Store store = Store::open_or_create(folder());
    DeafListener listener;
    const auto fate = [&](const TrialRequest& request) {
      return Ending{.outcome = outcome_of(request.number)};
    };
    Campaign campaign(new_run("run", {}, 0.95, {{spec}}), model_world(fate), store, listener);
    run_cases(campaign);
    return store.load_run(campaign.stored()).arms.at(0);
  }
};

TEST_F(RunCases, UntilFaultCountsInTheOrderOfStarting) {
  const Arm arm = arm_after({.until_fault = true, .jobs = 4}, [](std::int64_t number) {
    return number == 42 || number == 44 ? Outcome::crashed : Outcome::passed;
  });
  EXPECT_EQ(arm.stop, Stop::first_fault);
  EXPECT_EQ(arm.tally.trials(), 42);
  EXPECT_EQ(arm.tally.of(Role::fault), 1);
  EXPECT_EQ(arm.uncounted.finished(), 2);
}

TEST_F(RunCases, UntilFaultGivesUpOnACommandThatOnlyFails) {
  const Arm arm = arm_after({.until_fault = true}, [](std::int64_t) { return Outcome::failed; });
  EXPECT_EQ(arm.stop, Stop::no_progress);
  EXPECT_EQ(verdict_of(arm), Verdict::failed);
}

TEST_F(RunCases, TrialsThatDidNotRunAreLeftOutButNotRepeated) {
  const Arm arm = arm_after({.trials = 10, .jobs = 3}, [](std::int64_t number) {
    return number <= 4 ? Outcome::not_run : Outcome::passed;
  });
  EXPECT_EQ(arm.tally.finished(), 10);
  EXPECT_EQ(arm.tally.trials(), 6);
}

}  // namespace
}  // namespace crashrate
