#pragma once

#include "model/gpu_trace.h"
#include "model/snapshot.h"
#include "snapshot/symbols.h"

namespace crashrate {

/// The variables with which a job's processes leave their launches in the folder, if they load the recorder.
Variables recording_in(const fs::path& folder);

/// Those with which the driver leaves a small dump there when a kernel faults, and then aborts the process.
Variables dumping_in(const fs::path& folder);

struct RingState {
  fs::path file;
  int pid = 0;
  std::uint64_t launches = 0;
  int error = 0;  ///< The driver's number for a fault on the device.
};

/// A quick look at each process's record, which may still be growing.
std::vector<RingState> ring_states(const fs::path& folder);

/// What they have left there. If the driver has dumped any, only the first of those.
std::vector<GpuWork> read_gpu_work(const fs::path& folder, Symbols& symbols);

/// That of each process that is in the GPU's driver, if it has loaded the recorder. It is not disturbed.
std::vector<GpuWork> read_live_gpu_work(const std::vector<Process>& alive, Symbols& symbols);
/// Reads that again, and takes out of the job the work that has got further.
void drop_moving_work(Snapshot& job, Symbols& symbols);

/// What each process has left there in a study.
std::vector<GpuTrace> read_gpu_traces(const fs::path& folder, Symbols& symbols);

}  // namespace crashrate
