#pragma once

#include "model/gpu_work.h"

namespace crashrate {

struct GpuDump {
  DumpedKernel kernel;
  std::string parameters;  ///< As the kernel got them, in one block.
  std::string exception;   ///< The driver's name for the fault.
};

/// Reads which kernel faulted from the driver's dump. Nothing if the file does not say, or was cut short.
std::optional<GpuDump> read_gpu_dump(const fs::path& file);

}  // namespace crashrate
