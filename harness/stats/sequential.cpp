#include "stats/sequential.h"

#include <algorithm>
#include <array>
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

double paired_e_value(std::int64_t only_a, std::int64_t only_b) {
  // Each is a bet on the share of such pairs in which it is A that faults.
  constexpr std::array shares{0.65, 0.85, 1.0};
  double sum = 0;
  for (const double share : shares) {
    const double losses = only_b == 0 ? 0 : static_cast<double>(only_b) * std::log(2 - (2 * share));
    sum += std::exp((static_cast<double>(only_a) * std::log(2 * share)) + losses);
  }
  return sum / shares.size();
}

}  // namespace crashrate::stats
