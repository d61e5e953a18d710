#pragma once

#include "model/ranks.h"
#include "snapshot/image.h"

namespace crashrate {

/// The rank that torch has given the process; nothing unless it is in a process group.
std::optional<std::int64_t> torchs_rank_in(const ProcessImage& image);

/// Reads torch's flight recorders where they lie, so the process need not answer, or have been set up to.
/// Nothing if it has none, or one that is not laid out as in the releases from 2.7 on.
std::optional<FlightRecord> read_flight(const ProcessImage& image);

}  // namespace crashrate
