#pragma once

#include "searches/bisect/bisection.h"

namespace crashrate {

/// The terms of a search that builds an environment for each step.
InstallTerms terms_for(const BisectOptions& options);

/// A result for each arm, with its variant as its `name`.
Json arms_as_versions(const Run& run);

/// Finds where along the plan's versions the fault came or went.
class BisectVersions final : public SearchOf<BisectVersions, BisectPlan, Bisection> {
 public:
  static constexpr auto command = "bisect";
  static constexpr auto answer_key = "bisection";

  [[nodiscard]] bool owns_plan() const { return !plan.bisect.between_environments; }
  std::optional<std::string_view> verdict() const override { return name_of(answer.verdict); }
  Words summary(const Run& run) const override;
  Document sections(const Run& run, Detail detail) const override;
  int subject(const Run& run) const override;
  bool lists_every_arm() const override { return false; }
  LiveView live_view(const Run& run, int latest_arm) const override;
  InstallTerms install_terms() const override { return terms_for(plan.bisect); }

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;
};

}  // namespace crashrate
