#pragma once

#include <optional>

#include "base/text.h"
#include "model/machine.h"

namespace crashrate {

/// The GPUs that a process with these variables would see. The driver is loaded only by a new copy of this
/// program, under a deadline, so a broken driver cannot crash or hang the harness.
GpuInventory find_gpus(const Variables& variables);

/// This machine, with those GPUs.
Machine survey_machine(const Variables& variables);

/// Has such a copy make a context on each of those GPUs, and write and read its memory. Returns what went
/// wrong, if anything did.
std::optional<std::string> gpu_trouble(const Variables& variables);

/// If this process is such a copy, does its work and returns its exit code. `main` calls this first.
std::optional<int> run_gpu_helper(const Strings& arguments);

}  // namespace crashrate
