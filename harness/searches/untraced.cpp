#include "searches/untraced.h"

#include <algorithm>

#include "searches/run/policies.h"
#include "searches/run/run_cases.h"

namespace crashrate {
namespace {

/// Without stacks, a match on one cannot tell the fault from other crashes. That is no loss if there are
/// none.
std::optional<Case> untraced_case(const Arm& arm) {
  Case spec = arm.spec;
  Counting& counting = spec.counting;
  const bool needed_stacks =
      std::erase_if(counting.match, needs_stack) + std::erase_if(counting.allow, needs_stack) > 0;
  if (needed_stacks && arm.tally.of(Role::allowed) + arm.tally.of(Role::other) > 0) return std::nullopt;
  spec.options.trace = false;
  spec.options.jobs = arm.conditions.options.jobs;
  spec.schedule = {.searched = true, .seed = fresh_seed(spec), .spread = spec.schedule.spread};
  spec.after_fault = {};
  return spec;
}

}  // namespace

stats::Count check_untraced(Campaign& campaign, int arm, std::int64_t most, Seconds budget) {
  const Arm traced = campaign.run().arms.at(arm);
  const std::int64_t trials = std::min(most, std::max<std::int64_t>(10, traced.tally.finished() / 5));
  const auto spec = traced.conditions.options.trace ? untraced_case(traced) : std::nullopt;
  if (!spec || trials <= 0 || campaign.is_out_of_time() || budget <= Seconds::zero()) return {};

  RunCases record;
  record.plan.cases = {*spec};
  record.finished = true;  // Only its own run can take it further.
  Campaign stage = campaign.stage(fmt::format("untraced-{}", arm + 1), record.stored());
  const int bare = stage.add_arm(*spec);
  if (!stage.is_prepared(bare)) return {};
  RepeatPolicy policy(bare, trials);
  stage.drive(policy, spec->options.jobs, {.budget = budget});
  stage.stop_arm(bare, policy.decided() ? Stop::adaptive : Stop::time_budget);

  const auto usable = [](const Tally& tally) {
    return stats::Count{tally.of(Role::fault), tally.of(Role::fault) + tally.of(Role::clean)};
  };
  const stats::Count count = usable(stage.run().arms[bare].tally);
  ArmDetails details = traced.details;
  details.untraced = {stage.run().id, count.k, count.n,
                      stats::rates_differ(count, usable(traced.tally), campaign.run().confidence)};
  campaign.set_details(arm, std::move(details));
  return count;
}

void require_clean_untraced(Campaign& campaign, int arm) {
  if (const stats::Count bare = check_untraced(campaign, arm); bare.k > 0)
    throw Inconclusive(
        "no traced trial faulted, but {} of {} did without tracing ({}), so search with --trace off", bare.k,
        bare.n, label(campaign.run().arms[arm].spec));
}

}  // namespace crashrate
