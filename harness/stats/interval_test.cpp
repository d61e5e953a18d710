#include "stats/interval.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <random>

namespace crashrate::stats {
namespace {

/// P(X <= k), summed term by term: a check that shares no code with the Beta quantile.
double binomial_cdf(Count count, double rate) {
  double term = std::pow(1 - rate, static_cast<double>(count.n));
  double sum = term;
  for (std::int64_t i = 1; i <= count.k; ++i) {
    term *= static_cast<double>(count.n - i + 1) / static_cast<double>(i) * rate / (1 - rate);
    sum += term;
  }
  return sum;
}

TEST(ClopperPearson, MatchesSciPyToNineDigits) {
  struct Row {
    Count count;
    double confidence, lower, upper, one_sided;
  };
  for (const auto& row : std::vector<Row>{
           {{0, 1}, 0.90, 0, 0.95, 0.9},
           {{0, 30}, 0.95, 0, 0.115703308222, 0.0950338528553},
           {{3, 30}, 0.95, 0.0211171370297, 0.265288450474, 0.238597857293},
           {{42, 400}, 0.99, 0.0691809480046, 0.150551383899, 0.14592614264},
           {{29, 30}, 0.99, 0.777248934976, 0.99983292923, 0.999665044915},
           {{30, 30}, 0.90, 0.904966147145, 1, 1},
           {{1, 1000000}, 0.95, 2.53178076638e-08, 5.57163065517e-06, 4.74385563821e-06},
       }) {
    const Interval interval = clopper_pearson(row.count, row.confidence);
    EXPECT_NEAR(interval.lower, row.lower, 1e-9 * row.lower);
    EXPECT_NEAR(interval.upper, row.upper, 1e-9 * row.upper);
    EXPECT_NEAR(upper_one_sided(row.count, row.confidence), row.one_sided, 1e-9 * row.one_sided);
  }
}

RC_GTEST_PROP(ClopperPearson, LeavesHalfOfAlphaInEachTail, ()) {
  const std::int64_t n = *rc::gen::inRange(2, 60);
  const std::int64_t k = *rc::gen::inRange<std::int64_t>(1, n);
  const Interval interval = clopper_pearson({k, n}, 0.9);
  RC_ASSERT(std::abs(binomial_cdf({k, n}, interval.upper) - 0.05) < 1e-9);
  RC_ASSERT(std::abs(binomial_cdf({k - 1, n}, interval.lower) - 0.95) < 1e-9);
}

TEST(ConfidenceSequence, MatchesWorkedValues) {
  EXPECT_NEAR(confidence_sequence({3, 30}, 0.95).lower, 0.008026, 1e-6);
  EXPECT_NEAR(confidence_sequence({3, 30}, 0.95).upper, 0.347325, 1e-6);
  EXPECT_NEAR(confidence_sequence({42, 400}, 0.95).lower, 0.059147, 1e-6);
  EXPECT_NEAR(confidence_sequence({42, 400}, 0.95).upper, 0.167040, 1e-6);
}

RC_GTEST_PROP(ConfidenceSequence, HoldsTheEstimateAndIsSymmetric, ()) {
  const std::int64_t n = *rc::gen::inRange(1, 1'000'000);
  const std::int64_t k = *rc::gen::inRange<std::int64_t>(0, n + 1);
  const Interval interval = confidence_sequence({k, n}, 0.95);
  const double rate = static_cast<double>(k) / static_cast<double>(n);
  RC_ASSERT(interval.lower <= rate && rate <= interval.upper);
  RC_ASSERT(std::abs(interval.lower + confidence_sequence({n - k, n}, 0.95).upper - 1) < 1e-8);
}

TEST(ConfidenceSequence, RarelyMissesThoughLookedAtAfterEveryTrial) {
  std::mt19937_64 random(1);
  int sequence_misses = 0;
  int fixed_misses = 0;
  const auto misses = [](Interval interval) { return interval.lower > 0.1 || interval.upper < 0.1; };
  for (int run = 0; run < 200; ++run) {
    bool sequence_missed = false;
    bool fixed_missed = false;
    for (Count count{0, 1}; count.n <= 100; ++count.n) {
      count.k += random() % 10 == 0 ? 1 : 0;
      sequence_missed |= misses(confidence_sequence(count, 0.95));
      fixed_missed |= misses(clopper_pearson(count, 0.95));
    }
    sequence_misses += sequence_missed ? 1 : 0;
    fixed_misses += fixed_missed ? 1 : 0;
  }
  EXPECT_LE(sequence_misses, 10);
  EXPECT_GT(fixed_misses, 10);
}

TEST(PassesNeeded, MissTheLowestRateOnceInAHundredWithinTheirBounds) {
  EXPECT_EQ(passes_needed({0.1, 0.5}), 44);
  EXPECT_EQ(passes_needed({0.9, 1}), 10);
  EXPECT_EQ(passes_needed({1e-5, 1}), 5000);
  EXPECT_EQ(passes_needed({0, 1}), 5000);
}

TEST(CleanTrialsNeeded, IsTheLeastThatMeetsTheBound) {
  EXPECT_EQ(clean_trials_needed(0.1, 0.95), 29);
  EXPECT_EQ(clean_trials_needed(0.01, 0.95), 299);
  EXPECT_EQ(clean_trials_needed(0.1, 0.99), 44);
  EXPECT_EQ(clean_trials_needed(0.01, 0.99), 459);
  EXPECT_EQ(clean_trials_needed(0.9, 0.99), 2);
}

}  // namespace
}  // namespace crashrate::stats
