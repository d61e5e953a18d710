#pragma once

#include "explain/ranks.h"

namespace crashrate {

/// Compares what the flight recorders hold, within each process group. Nothing if they agree, or do not show
/// who is out of step.
std::optional<OddRanks> odd_by_recorders(const JobPart& job);

}  // namespace crashrate
