#pragma once

#include "campaign/campaign.h"
#include "searches/search.h"

namespace crashrate {

struct RunPlan : Plan {
  bool no_skips = false;
  UserCommand flags;  ///< The user's, which a search of one of its cases would need too.
};
STORED_FIELDS(RunPlan, no_skips, flags)

/// Prepares every case, and then runs each by itself, as it asks. A budget is shared fairly: each gets a turn
/// of an equal part of what is left, and those that need more take further turns. Returns whether all ended.
bool run_cases(Campaign& campaign, const std::vector<Case>& cases);

/// Search::next_step and Search::allow_more, for a run of such cases.
NextStep next_step_for_cases(const Run& run);
void extend_cases(const Run& run, std::int64_t trials, std::vector<Case>& cases);

class RunCases final : public SearchOf<RunCases, RunPlan> {
 public:
  static constexpr auto command = "run";

  std::optional<std::string_view> verdict() const override { return std::nullopt; }
  Strings summary(const Run& run) const override;
  Document sections(const Run& /*run*/, Detail /*detail*/) const override { return {}; }
  InstallTerms install_terms() const override { return {.may_skip = plan.cases.size() > 1}; }
  Status status(const Run& run) const override {
    return plan.no_skips && std::ranges::any_of(run.arms, has_skips) ? Status::skipped : Search::status(run);
  }

  NextStep next_step(const Run& run) const override { return next_step_for_cases(run); }
  void allow_more(const Run& run, std::int64_t trials) override { extend_cases(run, trials, plan.cases); }

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& /*run*/) const override { return Json::object(); }
};

/// Reruns one fault with its seed, outside the count. A device fault gets compute-sanitizer if that is
/// installed, and then blocking launches alone, once each. Damage to the heap gets valgrind.
void diagnose(Campaign& campaign, int arm, const Arm& stored);

enum class Check : std::uint8_t { none, kernel, failed_test, compiled_python, heap, gpu_lever };

/// What a rerun could find out about the group's fault.
Check check_for(const Arm& arm, const Group& group);

}  // namespace crashrate
