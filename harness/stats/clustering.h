#pragma once

#include <span>

#include "stats/interval.h"

namespace crashrate::stats {

/// A sequence of outcomes, as much of it as the runs test needs.
struct Streaks {
  Count count;
  std::int64_t streaks = 0;
  bool last = false;

  void add(bool event);
};

/// Whether events come in streaks more than independent trials would, at the 1% level: the Wald-Wolfowitz
/// runs test, pooled over sequences that each have a rate of their own.
bool cluster(std::span<const Streaks> sequences);

}  // namespace crashrate::stats
