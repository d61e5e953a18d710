#pragma once

#include "searches/run/run_cases.h"

namespace crashrate {

/// What a bundle says happened.
struct Reported {
  std::string title;
  std::int64_t faults = 0;
  std::int64_t trials = 0;
  Words signatures;        ///< Of the fault.
  Words other_signatures;  ///< Of the other endings that were seen with it.
  Conditions conditions;
  bool repro_was_masked = false;
};

STORED_FIELDS(Reported, title, faults, trials, signatures, other_signatures, conditions, repro_was_masked)

struct ReplayPlan : Plan {
  Reported reported;
};
STORED_FIELDS(ReplayPlan, reported)

/// Runs a bundle's case, and says whether the reported crash appears.
class Replay final : public SearchOf<Replay, ReplayPlan> {
 public:
  static constexpr auto command = "replay";

  std::optional<std::string_view> verdict() const override { return std::nullopt; }
  Words summary(const Run& run) const override;
  Document sections(const Run& run, Detail detail) const override;

 private:
  bool search(Campaign& campaign) override { return run_cases(campaign, plan.cases); }
  Json fields(const Run& run) const override;
};

}  // namespace crashrate
