#pragma once

#include <algorithm>
#include <random>
#include <vector>

#include "searches/bisect/bisect_policy.h"

namespace crashrate {

/// A fault whose rate is `high` over a stretch of versions, and `low` elsewhere.
struct BisectScenario {
  double low = 0;
  double high = 0;
  int window = 0;  ///< Its width; 0 for a step. With equal rates there is neither.
  int known = 0;   ///< Trials that were run before the search at each end.
  int versions = 16;
  enum class Noise : std::uint8_t {
    none,
    bursts,  ///< The machine is in a bad state for ten trials on average, a fifth of the time. All faults
             ///< come then.
    sticky,  ///< Half of the trials repeat the last outcome of their version.
  } noise = Noise::none;
  bool confirm = true;
  std::int64_t cap = 5000;
};

struct BisectScore {
  double mean_trials = 0;
  double mean_installs = 0;
  double right = 0;
  double wrong = 0;  ///< The rest were inconclusive.
};

/// The true rate of each version, with the change at a random place and in either direction.
inline std::vector<double> draw_rates(const BisectScenario& scenario, std::mt19937_64& random) {
  std::vector<double> rates(scenario.versions, scenario.low);
  const auto edge = rates.begin() + 1 + (random() % (scenario.versions - 1 - scenario.window));
  if (scenario.window > 0) {
    std::fill_n(edge, scenario.window, scenario.high);
  } else if (random() % 2 == 0) {
    std::fill(rates.begin(), edge, scenario.high);
  } else {
    std::fill(edge, rates.end(), scenario.high);
  }
  return rates;
}

inline bool is_right(const stats::VersionSearch::Finding& finding, const std::vector<double>& rates) {
  std::vector<std::pair<int, bool>> truth;
  std::vector<std::pair<int, bool>> found;
  for (int version = 1; version < std::ssize(rates); ++version) {
    if (rates[version] != rates[version - 1])
      truth.emplace_back(version, rates[version] > rates[version - 1]);
  }
  for (const auto& edge : finding.edges) found.emplace_back(edge.after, edge.rises);
  return finding.any_fault && found == truth;
}

/// Decides whether each trial faults, in the order in which they are run.
class FaultSource {
 public:
  FaultSource(const BisectScenario& scenario, std::mt19937_64& random)
      : rates(draw_rates(scenario, random)),
        noise_(scenario.noise),
        random_(random),
        last_(rates.size()),
        bad_(chance(0.2)) {}

  bool faults(int version) {
    using enum BisectScenario::Noise;
    if (noise_ == bursts) {
      bad_ = bad_ ? !chance(0.1) : chance(0.025);
      return bad_ && chance(5 * rates[version]);
    }
    if (noise_ == none || !chance(0.5)) last_[version] = chance(rates[version]);
    return last_[version];
  }

  std::vector<double> rates;

 private:
  bool chance(double share) { return static_cast<double>(random_() >> 11) * 0x1p-53 < share; }

  BisectScenario::Noise noise_;
  std::mt19937_64& random_;
  std::vector<bool> last_;
  bool bad_;
};

/// Runs the shipped policy, one trial at a time.
inline BisectScore simulate_bisection(const BisectScenario& scenario, int searches, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const int size = scenario.versions;
  BisectScore score;
  for (int run = 0; run < searches; ++run) {
    FaultSource source(scenario, random);
    const BisectPlan plan{{{{.schedule = {.seed = run}}}, scenario.cap}, {.confirm = scenario.confirm}};
    Bisection result;
    for (int version = 0; version < size; ++version) result.versions.push_back({.arm = version});
    BisectPolicy policy(plan, 0.05, result);
    for (int version = 0; version < size; ++version) policy.set_ready(version, true, false);
    for (const int end : {0, size - 1}) {
      Known known{.trials = scenario.known};
      for (int trial = 0; trial < scenario.known; ++trial) known.faults += source.faults(end) ? 1 : 0;
      policy.add_known(end, known);
    }
    while (const auto version = policy.next()) {
      policy.observe({*version, source.faults(*version) ? Shows::fault : Shows::no_fault});
      score.mean_trials += 1.0 / searches;
    }
    if (policy.is_over() && !policy.unconfirmed(policy.finding().value().edges))
      (is_right(policy.finding().value(), source.rates) ? score.right : score.wrong) += 1.0 / searches;
    score.mean_installs +=
        static_cast<double>(size - std::ranges::count(result.versions, 0, &VersionRow::trials)) / searches;
  }
  return score;
}

}  // namespace crashrate
