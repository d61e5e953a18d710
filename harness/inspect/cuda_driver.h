#pragma once

#include "model/gpu.h"

/// Calls that load NVIDIA's driver into the calling process. Only the helper of gpu.h makes them.
namespace crashrate::cuda_driver {

GpuInventory inventory();

}  // namespace crashrate::cuda_driver
