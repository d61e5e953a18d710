#pragma once

#include "model/sighting.h"
#include "workflows/joined_job.h"

namespace crashrate {

/// The stores that the targets are, or hold. Empty if the first is neither. Throws InputError.
std::vector<fs::path> stores_among(const Strings& targets);

/// The job of the last run of `watch` in the first store, from all of them. Throws InputError.
JoinedJob inspect_stores(const std::vector<fs::path>& stores);

/// Reads one process id, one core, or logs and dumps of torch's flight recorder. A number that is also a
/// file's name is the file. Throws InputError.
Sighting inspect_evidence(const Strings& targets, const LibraryHint& hint);

}  // namespace crashrate
