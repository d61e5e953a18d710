#pragma once

#include "model/sighting.h"

namespace crashrate {

/// Whether the file is binary in the way of a core, plain or compressed, and so is no log.
bool may_be_core(const fs::path& file);

/// Reads a process's core or the driver's dump of a GPU. It runs no program that the core names. Throws
/// InputError.
Sighting read_core(const fs::path& file, const LibraryHint& hint);

}  // namespace crashrate
