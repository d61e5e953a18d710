#include "searches/run/run_cases.h"

#include "testing/model_world.h"

namespace crashrate {
namespace {

class PlainRun : public ModelWorld {
 protected:
  [[nodiscard]] Arm arm_after(const Case& spec,
                              const std::function<Outcome(std::int64_t)>& outcome_of) const {
    RunCases search;
    search.plan.cases = {spec};
    return carry_out(search,
                     [&](const auto&, std::int64_t number) { return Ending{.outcome = outcome_of(number)}; })
        .arms.at(0);
  }
};

TEST_F(PlainRun, UntilFaultCountsInTheOrderOfStarting) {
  const Arm arm = arm_after(
      {.options = {.jobs = 4}, .schedule = {.until_fault = true}},
      [](std::int64_t number) { return number == 42 || number == 44 ? Outcome::crashed : Outcome::passed; });
  EXPECT_EQ(arm.stop, Stop::first_fault);
  EXPECT_EQ(arm.tally.trials(), 42);
  EXPECT_EQ(arm.faults(), 1);
  EXPECT_EQ(arm.uncounted.finished(), 2);
}

TEST_F(PlainRun, UntilFaultGivesUpOnACommandThatOnlyFails) {
  const Arm arm =
      arm_after({.schedule = {.until_fault = true}}, [](std::int64_t) { return Outcome::failed; });
  EXPECT_EQ(arm.stop, Stop::no_progress);
  EXPECT_EQ(verdict_of(arm), Verdict::failed);
}

TEST_F(PlainRun, TrialsThatDidNotRunAreLeftOutButNotRepeated) {
  const Arm arm = arm_after({.options = {.jobs = 3}, .schedule = {.trials = 10}}, [](std::int64_t number) {
    return number <= 4 ? Outcome::not_run : Outcome::passed;
  });
  EXPECT_EQ(arm.tally.finished(), 10);
  EXPECT_EQ(arm.tally.trials(), 6);
}

}  // namespace
}  // namespace crashrate
