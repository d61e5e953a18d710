#pragma once

#include "model/snapshot.h"

namespace crashrate {

/// Reads the saved output of one job, each file once from its start, in bounded memory. `output` is an
/// excerpt around the first failure. Throws InputError for a file that cannot be read, or is not text.
Snapshot read_logs(const std::vector<std::filesystem::path>& files);

/// Gives a job that was seen in another way the record of what it printed, or a note on why it has none.
void add_log(std::string_view output, Snapshot& job);

}  // namespace crashrate
