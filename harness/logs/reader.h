#pragma once

#include "model/snapshot.h"

namespace crashrate {

/// Reads the saved output of one job, each file once from its start, in bounded memory. `output` is an
/// excerpt around the first failure. Throws InputError for a file that cannot be read, or is not text.
Snapshot read_logs(const std::vector<std::filesystem::path>& files);

}  // namespace crashrate
