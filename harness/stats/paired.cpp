#include "stats/paired.h"

#include <array>
#include <cmath>

namespace crashrate::stats {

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
