#pragma once

#include <span>
#include <vector>

#include "stats/interval.h"

namespace crashrate::stats {

/// Its positions are those of nights.
struct Alarm {
  std::size_t raised = 0;
  std::size_t likeliest = 0;  ///< The first night at the new rate.
  std::size_t earliest = 0;   ///< With `latest`, the central 95% of that night's posterior.
  std::size_t latest = 0;
  Count before;  ///< On each side of `likeliest`, within the window.
  Count after;
  double bayes_factor = 0;  ///< How much likelier one change is than none.
};

/// Looks at the last 60 nights after each one, and starts afresh after an alarm.
std::vector<Alarm> find_changes(std::span<const Count> nights);

}  // namespace crashrate::stats
