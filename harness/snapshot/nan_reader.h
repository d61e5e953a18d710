#pragma once

#include "model/wrong_result.h"

namespace crashrate {

/// The variable with which a job's Python looks for NaNs, and leaves its answers in the folder.
Variables checking_nans_in(const fs::path& folder);

/// One for each process that has looked, in the order in which they last wrote.
std::vector<NanReport> read_nan_reports(const fs::path& folder);

}  // namespace crashrate
