#pragma once

#include "model/gpu_trace.h"
#include "snapshot/symbols.h"

namespace crashrate {

/// The variables with which a job's processes leave their launches in the folder, if they load the recorder.
Variables recording_in(const fs::path& folder);

/// What they have left there. If the driver has dumped any, only the first of those.
std::vector<GpuWork> read_gpu_work(const fs::path& folder, Symbols& symbols);

/// What each process has left there in a study.
std::vector<GpuTrace> read_gpu_traces(const fs::path& folder, Symbols& symbols);

}  // namespace crashrate
