#pragma once

#include "model/machine.h"

/// Calls that load NVIDIA's driver into the calling process. Only the helper of gpu.h makes them.
namespace crashrate::cuda_driver {

GpuInventory inventory();

/// What fails when each visible GPU is put to a little work; empty if nothing does.
std::string trouble();

}  // namespace crashrate::cuda_driver
