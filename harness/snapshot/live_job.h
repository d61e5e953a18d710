#pragma once

#include "model/sighting.h"
#include "snapshot/symbols.h"

namespace crashrate {

/// Looks at a process and its descendants a few times within `duration`, and lets them run in between. The
/// job is stalled unless it has moved. `alive` is empty if none of them may be read.
Sighting look_at_job(pid_t root, Seconds duration, Symbols& symbols);

/// Why this process may not read that one, and what to do about it.
std::string why_unreadable(pid_t pid);

/// The command, folder and variables of a live process.
Sighting outline_of(pid_t pid);

}  // namespace crashrate
