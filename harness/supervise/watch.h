#pragma once

#include <optional>

#include "os/child.h"
#include "os/deadline.h"
#include "os/signals.h"
#include "supervise/call_watch.h"
#include "supervise/classify.h"

namespace crashrate {

/// What a supervisor listens to besides its trial.
struct Controls {
  const os::SignalQueue& signals;  ///< SIGCHLD; SIGTSTP and SIGCONT to pause; any other to cancel.
  const os::Fd& coordinator;       ///< Becomes readable during a trial only to cancel it.
};

struct Watched {
  TrialEvents events;
  Captured captured;
  Seconds duration{};
  std::vector<pid_t> survivors;  ///< Processes that SIGKILL did not end in time, as inside a stuck driver.
};

/// Runs one process tree, from its start until the last of it is reaped. Nothing if it was cancelled.
/// The caller must adopt orphans, and have no other children.
std::optional<Watched> watch(os::Spawn& spawn, const Launch& launch, const Controls& controls,
                             CallWatch& calls, StackTools& tools);

}  // namespace crashrate
