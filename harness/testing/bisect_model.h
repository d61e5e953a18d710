#pragma once

#include <random>

#include "stats/version_search.h"

namespace crashrate {

/// A fault whose rate is `high` over a stretch of versions, and `low` elsewhere.
struct BisectScenario {
  double low = 0;
  double high = 0;
  int window = 0;  ///< Its width; 0 for a step. With equal rates there is neither.
  int known = 0;   ///< Trials that were run before the search at each end.
  int versions = 16;
};

struct BisectScore {
  double mean_trials = 0;
  double mean_installs = 0;
  double wrong = 0;  ///< The share of searches with a wrong answer or none.
};

/// Runs the shipped search on independent coin flips, with the change at a random place and in either
/// direction.
inline BisectScore simulate_bisection(const BisectScenario& scenario, int searches, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const int size = scenario.versions;
  BisectScore score;
  for (int run = 0; run < searches; ++run) {
    const int edge = 1 + static_cast<int>(random() % (size - 1 - scenario.window));
    const bool falls = scenario.window == 0 && random() % 2 == 0;
    const int first = falls ? 0 : edge;
    const int end = scenario.window > 0 ? edge + scenario.window
                                        : (falls ? edge : size);  // NOLINT(*-nested-conditional-operator)
    const auto rate = [&](int version) {
      return version >= first && version < end ? scenario.high : scenario.low;
    };

    stats::VersionSearch search(size, 0.99);
    std::vector<stats::Count> counts(size);
    const auto flip = [&](int version) {
      counts[version].k += static_cast<double>(random() >> 11) * 0x1p-53 < rate(version) ? 1 : 0;
      ++counts[version].n;
      search.set(version, counts[version]);
    };
    for (int trial = 0; trial < 2 * scenario.known; ++trial) flip(trial % 2 == 0 ? 0 : size - 1);
    int trials = 0;
    for (; trials < 5000 && !search.finding(); ++trials) flip(search.choose());

    std::vector<std::pair<int, bool>> truth;
    std::vector<std::pair<int, bool>> found;
    for (int version = 1; version < size; ++version) {
      if (rate(version) != rate(version - 1)) truth.emplace_back(version, rate(version) > rate(version - 1));
    }
    const auto finding = search.finding().value_or(stats::VersionSearch::Finding{});
    for (const auto& one : finding.edges) found.emplace_back(one.after, one.rises);
    score.wrong += finding.any_fault && found == truth ? 0 : 1.0 / searches;
    score.mean_trials += static_cast<double>(trials) / searches;
    score.mean_installs +=
        static_cast<double>(size - std::ranges::count(counts, 0, &stats::Count::n)) / searches;
  }
  return score;
}

}  // namespace crashrate
