#pragma once

#include "explain/cause.h"
#include "explain/owner.h"

namespace crashrate {

Cause cause_of(const GpuMistake& mistake);

/// The line to mend: that of the side which must wait, or whose memory must be kept or filled.
std::optional<Location> location_of(const GpuMistake& mistake);

}  // namespace crashrate
