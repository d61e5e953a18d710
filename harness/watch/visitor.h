#pragma once

#include <sys/types.h>

#include "model/sighting.h"

// What `inspect` can learn from a `watch`.
namespace crashrate {

/// If the process is `watch` itself: the first process of its job.
std::optional<pid_t> job_watched_by(pid_t pid);

/// If the process is in a watched job: what that job's keeper sees, which may read it where others may not.
std::optional<Sighting> ask_keeper_of(pid_t pid);

}  // namespace crashrate
