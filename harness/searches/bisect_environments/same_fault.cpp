#include "searches/bisect_environments/same_fault.h"

#include "explain/bug.h"
#include "searches/reduce/reduction.h"
#include "searches/run/policies.h"
#include "searches/untraced.h"
#include "stats/interval.h"

namespace crashrate {

void SameFault::run_to_end(Policy& policy, int arm, const std::function<Stop()>& why) {
  campaign_.drive(policy, campaign_.run().arms[arm].conditions.options.jobs);
  campaign_.stop_arm(arm, policy.decided() ? why() : Stop::time_budget);
  if (!policy.decided()) throw Inconclusive("the time budget ran out");
}

SameFault::SameFault(Campaign& campaign, const Case& faulting, std::optional<std::int64_t> cap)
    : campaign_(campaign) {
  const Run& run = campaign.run();
  const int arm = campaign.add_arm(faulting);
  if (run.arms[arm].stop == Stop::skipped)
    throw Inconclusive("the case with the fault cannot run: {}", run.arms[arm].reason);
  const bool has_match = !faulting.counting.match.empty();
  // A search that release 0.1 began has followed a signature, and goes on with that.
  const auto& last_match = run.arms.back().spec.counting.match;
  const MatchKind kind = has_match || last_match.empty() ? MatchKind::bug : last_match.front().kind;
  const auto count_of = [&](const Sampling& seen) {
    return stats::Count{commonest_fault(seen.trials, faulting, true, kind).trials, seen.limit.usable()};
  };
  const auto passes_for = [&](stats::Count count) {
    return stats::passes_needed(stats::confidence_sequence(count, run.confidence));
  };

  // More faults raise the lower bound, which saves passes on every set that is clean.
  Sampling baseline(arm, cap.value_or(usual_baseline_cap), [&](const Sampling& seen) {
    const stats::Count count = count_of(seen);
    return count.k >= 20 || passes_for(count) == stats::fewest_passes;
  });
  run_to_end(baseline, arm, [] { return Stop::adaptive; });
  const stats::Count count = count_of(baseline);
  if (baseline.limit.is_reached()) throw Inconclusive("trial after trial neither passed nor was the fault");
  if (count.k == 0) {
    if (!cap) require_clean_untraced(campaign, arm);
    throw TooFewTrials("there was no fault to follow in {}", counted(count.n, "trial"));
  }
  fault_ = commonest_fault(baseline.trials, faulting, true, kind);
  passes_ = passes_for(count);
  if (passes_ == stats::most_passes) {
    throw TooFewTrials("{} in {} trials leaves the rate too uncertain to call any part clean",
                       counted(count.k, "fault"), count.n);
  }
}

Shows SameFault::test(int arm) {
  if (campaign_.run().arms[arm].stop == Stop::skipped) return Shows::nothing;
  Sampling policy(arm, passes_, [](const Sampling&) { return true; });
  const auto has_fault = [&] { return !policy.trials.empty() && policy.trials.back().shows == Shows::fault; };
  run_to_end(policy, arm, [&] { return has_fault() ? Stop::first_fault : Stop::adaptive; });
  if (has_fault()) return Shows::fault;
  return policy.limit.is_reached() ? Shows::nothing : Shows::no_fault;
}

}  // namespace crashrate
