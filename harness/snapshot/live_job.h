#pragma once

#include "model/sighting.h"
#include "snapshot/symbols.h"

namespace crashrate {

/// How long to look at a job that does not move, by what it seems to be stuck in.
struct Patience {
  Seconds blocked;
  Seconds busy;
};

/// For a user who is waiting. A job that computes needs time to get somewhere else.
inline constexpr Patience quick_look{Seconds(0.025), Seconds(0.3)};

/// Looks at a process and its descendants a few times, and lets them run in between. The
/// job is stalled unless it has moved. `alive` is empty if none of them may be read.
Sighting look_at_job(pid_t root, Patience patience, Symbols& symbols);

/// Why this process may not read that one, and what to do about it.
std::string why_unreadable(pid_t pid);

}  // namespace crashrate
