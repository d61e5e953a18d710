#pragma once

#include "supervise/call_watch.h"
#include "supervise/observer.h"
#include "supervise/supervisor.h"

namespace crashrate {

/// What a supervisor listens to besides its trial.
struct Controls {
  const os::SignalQueue&
      signals;                ///< SIGCHLD; SIGTSTP and SIGCONT to pause; `cut_signal`; any other to cancel.
  const os::Fd& coordinator;  ///< Becomes readable during a trial only to cancel it.
};

struct FinishedTrial {
  Snapshot job;
  std::optional<std::string> start_failure;
  Strings tests_begun;
  Strings texts_seen;
  Seconds duration{};
  bool was_cut = false;
  std::vector<pid_t> survivors;  ///< Processes that SIGKILL did not end in time, as inside a stuck driver.
};

/// Starts a process tree, takes its output, ends it at its timeout, and reaps the last of it. Nothing if it
/// was cancelled. The caller must adopt orphans, and have no other children.
std::optional<FinishedTrial> run_trial(os::Spawn& spawn, const Launch& launch, const Controls& controls,
                                       CallWatch& calls, StackTools& tools);

}  // namespace crashrate
