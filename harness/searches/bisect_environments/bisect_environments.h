#pragma once

#include "searches/bisect/bisect.h"
#include "searches/reduce/reduction.h"

namespace crashrate {

/// Finds the smallest set of differences between the plan's two environments that brings the fault.
class BisectEnvironments final : public SearchOf<BisectEnvironments, BisectPlan, Reduction> {
 public:
  static constexpr auto command = "bisect";
  static constexpr auto answer_key = "reduction";

  bool owns_plan() const override { return plan.bisect.between_environments; }
  std::optional<std::string_view> verdict() const override {
    return answer.conclusive ? "introduced" : "inconclusive";
  }
  Strings summary(const Run& run) const override;
  Document sections(const Run& run, Detail /*detail*/) const override { return {arms_table(run)}; }
  bool lists_every_arm() const override { return false; }
  InstallTerms install_terms() const override { return terms_for(plan.bisect); }

  NextStep next_step(const Run& run) const override {
    return answer.conclusive ? NextStep{} : step_after_obstacle(more_baseline(run));
  }
  void allow_more(const Run& /*run*/, std::int64_t trials) override { extend_baseline(answer, trials, plan); }

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;
};

}  // namespace crashrate
