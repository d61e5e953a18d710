#include "stats/clustering.h"

#include <cmath>

namespace crashrate::stats {

void Streaks::add(bool event) {
  if (count.n++ == 0 || event != last) ++streaks;
  count.k += event ? 1 : 0;
  last = event;
}

bool cluster(std::span<const Streaks> sequences) {
  double shortfall = 0;
  double variance = 0;
  for (const auto& [count, streaks, last] : sequences) {
    if (count.k == 0 || count.k == count.n) continue;
    const auto n = static_cast<double>(count.n);
    const double expected =
        1 + (2 * static_cast<double>(count.k) * static_cast<double>(count.n - count.k) / n);
    shortfall += expected - static_cast<double>(streaks);
    variance += (expected - 1) * (expected - 2) / (n - 1);
  }
  // Streaks come and go in pairs, so the correction for continuity is 1.
  return shortfall - 1 > 2.33 * std::sqrt(variance) && variance > 0;
}

}  // namespace crashrate::stats
