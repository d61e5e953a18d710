#pragma once

#include "model/sighting.h"

namespace crashrate {

/// Reads one process id, one core, or logs. A number that is also a file's name is the file. Throws
/// InputError.
Sighting inspect_evidence(const Strings& targets, const LibraryHint& hint);

}  // namespace crashrate
