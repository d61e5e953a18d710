#pragma once

#include "model/snapshot.h"

namespace crashrate {

/// Whether a job has got on: the thread that a hang would come down to, in the job or in any of its ranks, is
/// elsewhere at a later look, or has ended. Threads that only poll, such as a launcher's, do not count. A
/// loop within one function cannot be told from one that never ends, so it has not moved.
bool has_moved(const Snapshot& job, const std::vector<Process>& later);

/// Whether that thread is computing.
bool is_busy(const std::vector<Process>& processes);

}  // namespace crashrate
