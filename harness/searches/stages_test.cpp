#include "searches/compare/compare.h"
#include "searches/run/run_cases.h"
#include "searches/search.h"
#include "testing/model_world.h"

namespace crashrate {
namespace {

/// Measures its first case, and then compares the two. Nothing else knows of this search.
class MeasureThenCompare final : public SearchOf<MeasureThenCompare, Plan, std::string> {
 public:
  static constexpr auto command = "chain";

  std::optional<std::string_view> verdict() const override { return answer; }
  Strings summary(const Run& /*run*/) const override { return {}; }
  Document sections(const Run& /*run*/, Detail /*detail*/) const override { return {}; }
  NextStep next_step(const Run& /*run*/) const override { return {}; }
  void allow_more(const Run& /*run*/, std::int64_t /*trials*/) override {}

 private:
  bool search(Campaign& campaign) override {
    RunCases measure;
    measure.plan.cases = {{.variant = plan.cases.front().variant, .schedule = {.trials = 5}}};
    measure.carry_out_as_stage(campaign, "measure");
    Compare compare;
    compare.plan = plan;
    compare.carry_out_as_stage(campaign, "compare");
    answer = compare.verdict().value();
    return compare.finished;
  }
  Json fields(const Run& /*run*/) const override { return Json::object(); }
};

using Stages = ModelWorld;

TEST_F(Stages, ResumeWithNoTrialRepeatedAndArePrunedWithTheirRun) {
  int trials = 0;
  const Fate fate = [&](const std::string& variant, auto) {
    if (++trials == 9) throw Error("the power fails");
    return crash_if(variant == "old");
  };
  MeasureThenCompare search;
  search.plan.cases = cases_named({"old", "new"});
  EXPECT_EQ(error_from([&] { carry_out(search, fate); }), "the power fails");
  const auto begun = latest_run();
  EXPECT_EQ(begun.search.kind, "chain");

  carry_out(search, fate, begun);
  EXPECT_EQ(search.answer, "a-worse");
  EXPECT_EQ(trials, 5 + 14 + 1);
  EXPECT_EQ(crashrate({"show", begun.id + ".compare", "--json", "-"}).json()["verdict"], "a-worse");
  EXPECT_THAT(crashrate({"show", begun.id}).err, HasSubstr("`chain`, which this release does not have"));
  EXPECT_THAT(crashrate({"history"}).out, HasSubstr("No run"));

  EXPECT_THAT(crashrate({"prune", "--keep", "1", "--yes"}).out, HasSubstr("Removed 0 runs"));
  EXPECT_THAT(crashrate({"prune", "--keep", "0", "--yes"}).out, HasSubstr("Removed 1 run"));
  EXPECT_THAT(Store::open(folder() / ".crashrate").runs(), IsEmpty());
}

}  // namespace

}  // namespace crashrate
