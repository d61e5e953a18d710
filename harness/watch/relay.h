#pragma once

#include "watch/board.h"

// The process that the user has started is the job's parent, and stands in for it. It passes on the signals
// that only it has got, stops when the job stops, and ends as the job has ended. It does nothing else, so
// that little can go wrong in it.
namespace crashrate {

/// Replaces this process with the command, with the signals that crashrate was started with. If that fails,
/// it says why and exits as a shell would.
[[noreturn]] void become_job(const Strings& command, const Variables& variables);

/// All signals must be blocked.
[[noreturn]] void run_and_relay(const Strings& command, const Variables& variables, const Board& board,
                                pid_t keeper);

/// For the keeper, which is in the job's process group and its cgroup: from now on it notes each signal that
/// it gets. Those went to everyone, so the job has them already.
void witness_signals(const Board& board);

}  // namespace crashrate
