#include "stats/version_search.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <random>

#include "stats/clustering.h"

namespace crashrate::stats {
namespace {

/// The posterior of each stretch of high rate, by listing every hypothesis.
std::map<std::pair<int, int>, double> enumerated_posterior(const std::vector<Count>& counts) {
  const int size = static_cast<int>(counts.size());
  const auto rate = [](int g) { return g == 11 ? 1 : 1 / (1 + std::pow(2, 8 - g)); };
  const auto likelihood = [&](int first, int last, double high, double low) {
    double log = 0;
    for (int version = 0; version < size; ++version)
      log += log_likelihood(counts[version], version >= first && version <= last ? high : low);
    return std::exp(log);
  };
  const std::array priors{0.10 / ((size - 1) * (size - 2) / 2.0), 0.65 / (2 * (size - 1)), 0.25};
  std::map<std::pair<int, int>, double> weights;
  double total = 0;
  for (int shape = 0; shape < size * size * 11; ++shape) {
    const int first = shape % size;
    const int last = shape / size % size;
    const int g = (shape / size / size) + 1;
    const int lower = g == 11 ? 10 : std::max(0, g - 2);
    if (first > last) continue;
    double weight = (lower == 0 ? 1 : 0.8) * likelihood(first, last, rate(g), 0);
    for (int low = 1; low <= lower; ++low)
      weight += 0.2 / lower * likelihood(first, last, rate(g), rate(low));
    weight *= priors.at((first == 0 ? 1 : 0) + (last == size - 1 ? 1 : 0));
    weights[{first, last}] += weight;
    total += weight;
  }
  for (auto& [shape, weight] : weights) weight /= total;
  return weights;
}

RC_GTEST_PROP(ChangePosterior, AgreesWithListingEveryHypothesis, ()) {
  std::vector<Count> counts(*rc::gen::inRange(3, 7));
  ChangePosterior posterior(static_cast<int>(counts.size()));
  for (int version = 0; auto& count : counts) {
    count.n = *rc::gen::inRange(0, 20);
    count.k = *rc::gen::inRange(0, 2) * *rc::gen::inRange<std::int64_t>(0, count.n + 1);
    posterior.set(version++, count);
  }
  const auto reading = posterior.read();
  auto expected = enumerated_posterior(counts);
  RC_ASSERT(std::abs(reading.best.posterior - expected[{reading.best.first, reading.best.last}]) < 1e-9);
  double change_at_one = 0;
  for (const auto& [shape, weight] : expected) {
    RC_ASSERT(weight < 0.5 || shape == std::pair(reading.best.first, reading.best.last));
    change_at_one += shape.first == 1 || shape.second == 0 ? weight : 0;
  }
  RC_ASSERT(std::abs(reading.change[1] - change_at_one) < 1e-9);
}

TEST(Clustering, IsSeenInStreaksAndRarelyInCoinFlips) {
  std::mt19937_64 random(1);
  const auto alarms = [&](unsigned repeat_percent) {
    int count = 0;
    for (int run = 0; run < 200; ++run) {
      Streaks streaks;
      for (int trial = 0; trial < 200; ++trial)
        streaks.add(random() % 100 < repeat_percent ? streaks.last : random() % 4 == 0);
      count += cluster({&streaks, 1}) ? 1 : 0;
    }
    return count;
  };
  EXPECT_LE(alarms(0), 4);
  EXPECT_GE(alarms(50), 190);
}

}  // namespace
}  // namespace crashrate::stats
