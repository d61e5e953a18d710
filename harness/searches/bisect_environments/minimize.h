#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "model/case.h"

namespace crashrate {

/// Positions in a list, in the order in which their items are used.
using Selection = std::vector<int>;

Words items_at(const Words& items, const Selection& selection);

/// Tries one selection. It may throw to end the search. It is never asked the same twice.
using Experiment = std::function<Shows(const Selection&)>;

struct Minimum {
  Selection kept;
  Selection unproven;  ///< Those without which the rest were unusable.
};

/// From a list that faults as a whole, a part that still faults and from which no one item can be dropped.
Minimum minimize(int size, const Experiment& experiment);

}  // namespace crashrate
