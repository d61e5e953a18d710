#include "stats/tolerance.h"

#include <algorithm>
#include <cmath>

namespace crashrate::stats {

ToleranceTest::ToleranceTest(double rate, double confidence, std::int64_t gates)
    : rate_(rate),
      to_pass_(-std::log1p(-confidence)),
      to_fail_(-to_pass_ - std::log(static_cast<double>(gates))) {}

std::int64_t ToleranceTest::most_trials() const {
  return static_cast<std::int64_t>(std::min(1e18, std::ceil((20 / rate_) - 1e-9)));
}

double ToleranceTest::log_likelihood_ratio(Count count) const {
  return log_likelihood(count, rate_ / 5) - log_likelihood(count, rate_);
}

}  // namespace crashrate::stats
