#pragma once

#include <optional>

#include "base/text.h"

namespace crashrate {

/// If this process is a task of a job array, runs its batch and returns its exit code.
std::optional<int> run_slurm_task(const Words& arguments);

}  // namespace crashrate
