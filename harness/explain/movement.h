#pragma once

#include "model/stack.h"

namespace crashrate {

/// Whether a job has got on: the thread that a hang would come down to is elsewhere at one of the later
/// looks, or has ended. Threads that only poll, such as a launcher's, do not count. A loop within one
/// function cannot be told from one that never ends, so it has not moved.
bool has_moved(const std::vector<Process>& first, const std::vector<Process>& later);

/// Whether that thread is computing.
bool is_busy(const std::vector<Process>& processes);

}  // namespace crashrate
