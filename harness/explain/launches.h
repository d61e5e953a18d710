#pragma once

#include "model/snapshot.h"

namespace crashrate {

/// The same for all launches from one line, in one pass.
using LineId = std::tuple<std::string, int, std::string, bool>;
LineId line_of(const LaunchPlace& launch);

LaunchPlace place_of_launch(const GpuLaunch& launch, const std::vector<CallStack>& stacks);

/// For a fault on the GPU: adds the last launches, those that may have faulted, and the dump's kernel.
void add_launches(const std::vector<GpuWork>& processes, Ending& ending);

/// For a hang in the GPU's driver: adds the launches of which one has not ended, unless that may be NCCL's.
void add_running_kernel(const std::vector<GpuWork>& processes, Ending& ending);

/// The kernel that faulted, or has not ended; empty if that is not certain.
std::string kernel_of(const Ending& ending);

}  // namespace crashrate
