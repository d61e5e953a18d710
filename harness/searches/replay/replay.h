#pragma once

#include "searches/run/run_cases.h"

namespace crashrate {

/// What a bundle says happened.
struct Reported {
  std::string title;
  std::int64_t faults = 0;
  std::int64_t trials = 0;
  Strings signatures;        ///< Of the fault.
  Strings other_signatures;  ///< Of the other endings that were seen with it.
  Conditions conditions;
  bool repro_was_masked = false;
  Strings bugs;      ///< Of the fault.
  Strings indexes;   ///< As in ArmDetails.
  Strings left_out;  ///< Files that it uses, and that the bundle lacks.
};

STORED_FIELDS(Reported, title, faults, trials, signatures, other_signatures, conditions, repro_was_masked,
              bugs, indexes, left_out)

struct ReplayPlan : Plan {
  Reported reported;
};
STORED_FIELDS(ReplayPlan, reported)

/// Runs a bundle's case, and says whether the reported crash appears.
class Replay final : public SearchOf<Replay, ReplayPlan> {
 public:
  static constexpr auto command = "replay";

  std::optional<std::string_view> verdict() const override { return std::nullopt; }
  Strings summary(const Run& run) const override;
  Document sections(const Run& run, Detail detail) const override;

  NextStep next_step(const Run& run) const override { return next_step_for_cases(run); }
  void allow_more(const Run& run, std::int64_t trials) override { extend_cases(run, trials, plan.cases); }

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;
};

}  // namespace crashrate
