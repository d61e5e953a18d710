#pragma once

#include <cstdint>

#include "stats/interval.h"

// Tests that hold whenever they are stopped.
namespace crashrate::stats {

/// Wald's sequential test of a rate against a fifth of it.
class ToleranceTest {
 public:
  /// `gates` share the chance of failing falsely, since any one of them makes the night red.
  ToleranceTest(double rate, double confidence, std::int64_t gates);

  [[nodiscard]] bool passes(Count count) const { return log_likelihood_ratio(count) >= to_pass_; }
  [[nodiscard]] bool fails(Count count) const { return log_likelihood_ratio(count) <= to_fail_; }
  /// A rate between the two can wander for long.
  [[nodiscard]] std::int64_t most_trials() const;

 private:
  [[nodiscard]] double log_likelihood_ratio(Count count) const;

  double rate_;
  double to_pass_;
  double to_fail_;
};

/// How strongly the trials suggest that A faults more often than B, from the pairs in which only one of them
/// did. If A is no worse, the chance that this ever reaches 1 / α is at most α, however long one goes on.
double paired_e_value(std::int64_t only_a, std::int64_t only_b);

}  // namespace crashrate::stats
