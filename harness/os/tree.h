#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

namespace crashrate::os {

/// In a PID namespace that was made without a /proc of its own, the ids in /proc name other processes. This
/// mounts one for this process and its children, or else throws.
void require_own_proc();

/// From now on, a descendant whose parent dies becomes a child of this process, so none can slip away.
void adopt_orphans();

/// The descendants of this process or of `root`, parents first, without the `spared` ones and theirs.
std::vector<pid_t> descendants(std::span<const pid_t> spared = {}, pid_t root = 0);

/// Whether the process or thread is one of this process's descendants.
bool is_descendant(pid_t tid);

void send_signal(pid_t pid, int signal);

void signal_descendants(int signal, std::span<const pid_t> spared = {});

/// Lets every thread of theirs run on all the processors that this process may use.
void unpin_descendants();

}  // namespace crashrate::os
