#include "searches/reduce/same_fault.h"

#include "stats/interval.h"

namespace crashrate {
namespace {

constexpr std::int64_t fewest_passes = 10;
constexpr std::int64_t most_passes = 5000;

/// Runs one arm until `is_enough` holds for its commonest fault, or it has `cap` usable trials.
class Sampling final : public Policy {
 public:
  Sampling(int arm, std::int64_t cap, bool by_signature, std::function<bool(stats::Count)> is_enough)
      : arm_(arm), cap_(cap), by_signature_(by_signature), is_enough_(std::move(is_enough)) {}

  std::optional<int> next() override {
    if (started_ >= cap_ + limit.set_aside()) return std::nullopt;
    ++started_;
    return arm_;
  }

  void observe(const Observation& trial) override {
    limit.add(trial.shows != Shows::nothing);
    if (trial.shows != Shows::fault) return;
    const std::string key = by_signature_ ? trial.signature : "";
    if (++counts_[key] > faults) std::tie(commonest, faults) = std::tie(key, counts_[key]);
    enough_ = is_enough_({faults, limit.usable()});
  }

  bool decided() const override { return enough_ || limit.usable() == cap_ || limit.is_reached(); }

  SetAsideLimit limit;
  std::string commonest;
  std::int64_t faults = 0;

 private:
  int arm_;
  std::int64_t cap_;
  bool by_signature_;
  std::function<bool(stats::Count)> is_enough_;
  std::map<std::string, std::int64_t> counts_;
  std::int64_t started_ = 0;
  bool enough_ = false;
};

}  // namespace

void SameFault::run_to_end(Policy& policy, int arm) {
  campaign_.drive(policy, campaign_.run().arms[arm].conditions.options.jobs);
  campaign_.stop_arm(arm, policy.decided() ? Stop::adaptive : Stop::time_budget);
  if (!policy.decided()) throw Inconclusive("the time budget ran out");
}

SameFault::SameFault(Campaign& campaign, const Case& faulting, std::optional<std::int64_t> cap)
    : campaign_(campaign) {
  constexpr std::int64_t usual_cap = 300;
  const Run& run = campaign.run();
  const int arm = campaign.add_arm(faulting);
  if (run.arms[arm].stop == Stop::skipped)
    throw Inconclusive("the case with the fault cannot run: {}", run.arms[arm].reason);

  const auto passes_for = [&](stats::Count count) {
    return std::max(fewest_passes, stats::clean_trials_needed(
                                       stats::confidence_sequence(count, run.confidence).lower, 0.99));
  };
  // More faults raise the lower bound, which saves passes on every set that is clean.
  Sampling baseline(arm, cap.value_or(usual_cap), faulting.counting.match.empty(),
                    [&](stats::Count count) { return count.k >= 20 || passes_for(count) == fewest_passes; });
  run_to_end(baseline, arm);
  const stats::Count count{baseline.faults, baseline.limit.usable()};
  if (baseline.limit.is_reached()) throw Inconclusive("trial after trial neither passed nor was the fault");
  if (count.k == 0)
    throw Inconclusive("there was no fault to follow in {}; -n allows more", counted(count.n, "trial"));
  signature_ = baseline.commonest;
  passes_ = passes_for(count);
  if (passes_ > most_passes) {
    throw Inconclusive("{} in {} trials leaves the rate too uncertain to call any part clean; -n allows more",
                       counted(count.k, "fault"), count.n);
  }
}

Case SameFault::looking_for_it(Case spec) const {
  if (!signature_.empty()) spec.counting.match = {{MatchKind::signature, signature_}};
  return spec;
}

Shows SameFault::test(int arm) {
  if (campaign_.run().arms[arm].stop == Stop::skipped) return Shows::nothing;
  Sampling policy(arm, passes_, false, [](stats::Count) { return true; });
  run_to_end(policy, arm);
  if (policy.faults > 0) return Shows::fault;
  return policy.limit.is_reached() ? Shows::nothing : Shows::no_fault;
}

}  // namespace crashrate
