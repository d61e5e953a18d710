#pragma once

#include "stats/interval.h"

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

}  // namespace crashrate::stats
