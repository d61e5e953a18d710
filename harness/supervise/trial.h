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
  int most_processes = 1;        ///< At one time, as far as they were traced.
  std::vector<pid_t> survivors;  ///< Processes that SIGKILL did not end in time, as inside a stuck driver.
};

/// The first process of a trial, which has just been started.
struct Root {
  pid_t pid = 0;
  bool is_traced = false;
  os::Fd& output;
  Seconds start_time{};
  std::vector<pid_t> spared;  ///< The caller's other children.
};

/// Takes a process tree's output, ends it at its timeout, and reaps the last of it. Nothing if it was
/// cancelled. The caller must adopt orphans.
std::optional<FinishedTrial> follow_trial(const Root& root, const Launch& launch, const Controls& controls,
                                          CallWatch& calls, StackTools& tools);

/// Starts one, and follows it. The caller must have no other children.
std::optional<FinishedTrial> run_trial(os::Spawn& spawn, const Launch& launch, const Controls& controls,
                                       CallWatch& calls, StackTools& tools);

}  // namespace crashrate
