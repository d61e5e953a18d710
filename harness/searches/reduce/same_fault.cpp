#include "searches/reduce/same_fault.h"

#include "explain/bug.h"
#include "searches/run/policies.h"
#include "searches/untraced.h"
#include "stats/interval.h"

namespace crashrate {
namespace {

constexpr std::int64_t fewest_passes = 10;
constexpr std::int64_t most_passes = 5000;

/// Runs one arm until `is_enough` holds for its faults, or it has `cap` usable trials.
class Sampling final : public Policy {
 public:
  Sampling(int arm, std::int64_t cap, std::function<bool(const Sampling&)> is_enough)
      : arm_(arm), cap_(cap), is_enough_(std::move(is_enough)) {}

  std::optional<int> next() override {
    if (started_ >= cap_ + limit.set_aside()) return std::nullopt;
    ++started_;
    return arm_;
  }

  void observe(const Observation& trial) override {
    limit.add(trial.shows != Shows::nothing);
    if (trial.shows != Shows::fault) return;
    faults.push_back(trial);
    enough_ = is_enough_(*this);
  }

  bool decided() const override { return enough_ || limit.usable() == cap_ || limit.is_reached(); }

  SetAsideLimit limit;
  std::vector<Observation> faults;

 private:
  int arm_;
  std::int64_t cap_;
  std::function<bool(const Sampling&)> is_enough_;
  std::int64_t started_ = 0;
  bool enough_ = false;
};

struct Commonest {
  Match match;
  std::string signature;
  std::int64_t trials = 0;
};

/// The bug, or else the signature, that most of the faults have.
Commonest commonest_among(const std::vector<Observation>& faults, MatchKind kind, bool across_builds) {
  std::vector<Group> groups;
  for (const auto& trial : faults) std::ranges::copy(trial.groups, std::back_inserter(groups));
  if (kind == MatchKind::signature) {
    for (auto& group : groups) group.ending.bug = {group.ending.signature};
  }
  Commonest found{{kind, commonest_bug(groups, across_builds)}};
  std::map<std::string, std::int64_t> signatures;
  for (const auto& trial : faults) {
    const auto same = std::ranges::find_if(
        trial.groups, [&](const Group& group) { return selects({&found.match, 1}, group.ending, {}); });
    if (same == trial.groups.end()) continue;
    ++found.trials;
    const std::string& signature = same->ending.signature;
    if (++signatures[signature] > signatures[found.signature]) found.signature = signature;
  }
  return found;
}

}  // namespace

void SameFault::run_to_end(Policy& policy, int arm, const std::function<Stop()>& why) {
  campaign_.drive(policy, campaign_.run().arms[arm].conditions.options.jobs);
  campaign_.stop_arm(arm, policy.decided() ? why() : Stop::time_budget);
  if (!policy.decided()) throw Inconclusive("the time budget ran out");
}

SameFault::SameFault(Campaign& campaign, const Case& faulting, std::optional<std::int64_t> cap,
                     bool across_builds)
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
    return stats::Count{
        has_match ? std::ssize(seen.faults) : commonest_among(seen.faults, kind, across_builds).trials,
        seen.limit.usable()};
  };
  const auto passes_for = [&](stats::Count count) {
    return std::max(fewest_passes, stats::clean_trials_needed(
                                       stats::confidence_sequence(count, run.confidence).lower, 0.99));
  };

  // More faults raise the lower bound, which saves passes on every set that is clean.
  Sampling baseline(arm, cap.value_or(usual_cap), [&](const Sampling& seen) {
    const stats::Count count = count_of(seen);
    return count.k >= 20 || passes_for(count) == fewest_passes;
  });
  run_to_end(baseline, arm, [] { return Stop::adaptive; });
  const stats::Count count = count_of(baseline);
  if (baseline.limit.is_reached()) throw Inconclusive("trial after trial neither passed nor was the fault");
  if (count.k == 0) {
    if (!cap) require_clean_untraced(campaign, arm);
    throw TooFewTrials("there was no fault to follow in {}", counted(count.n, "trial"));
  }
  if (!has_match) {
    const Commonest commonest = commonest_among(baseline.faults, kind, across_builds);
    std::tie(match_, signature_) = std::tie(commonest.match, commonest.signature);
    if (kind == MatchKind::bug) bug_ = commonest.match.value;
  }
  passes_ = passes_for(count);
  if (passes_ > most_passes) {
    throw TooFewTrials("{} in {} trials leaves the rate too uncertain to call any part clean",
                       counted(count.k, "fault"), count.n);
  }
}

Case SameFault::looking_for_it(Case spec) const {
  if (match_) spec.counting.match = {*match_};
  return spec;
}

Shows SameFault::test(int arm) {
  if (campaign_.run().arms[arm].stop == Stop::skipped) return Shows::nothing;
  Sampling policy(arm, passes_, [](const Sampling&) { return true; });
  run_to_end(policy, arm, [&] { return policy.faults.empty() ? Stop::adaptive : Stop::first_fault; });
  if (!policy.faults.empty()) return Shows::fault;
  return policy.limit.is_reached() ? Shows::nothing : Shows::no_fault;
}

int SameFault::measure(Case spec) {
  spec.variant += " (fresh trials)";
  spec.schedule.seed = fresh_seed(spec);
  const int arm = campaign_.add_arm(looking_for_it(spec));
  if (!campaign_.is_prepared(arm)) throw Inconclusive("{}", campaign_.run().arms[arm].reason);
  RepeatPolicy policy(arm, std::max<std::int64_t>(30, passes_));
  run_to_end(policy, arm, [] { return Stop::planned; });
  return arm;
}

}  // namespace crashrate
