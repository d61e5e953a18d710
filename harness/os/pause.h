#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <vector>

#include "os/fd.h"
#include "os/processor.h"

namespace crashrate::os {

struct PausedThread {
  pid_t id = 0;
  bool was_running = false;
  Registers registers;  ///< Of one that could not be stopped, only the pc and the two pointers.
  std::optional<SystemCall> call;
};

/// What the kernel says of a thread that is blocked, without stopping it.
std::optional<PausedThread> as_it_sleeps(pid_t tid);

/// Nothing if the thread is not among them.
std::optional<Registers> registers_of(pid_t id, const std::vector<PausedThread>& threads);
std::optional<SystemCall> call_of(pid_t id, const std::vector<PausedThread>& threads);

/// Stops the threads of a process, calls `work`, and lets them go on. The kernel does that too if this
/// process is killed. No signal is lost, and no call that is waiting is cut short. If no thread may be read,
/// `work` gets none. Returns how long it was stopped.
Seconds while_paused(pid_t pid, const std::function<void(std::vector<PausedThread>)>& work);

}  // namespace crashrate::os
