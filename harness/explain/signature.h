#pragma once

#include "explain/frames.h"

namespace crashrate {

/// Nothing if there is no stack.
std::optional<Phase> phase_of(const Ending& ending);

/// Whether the thread is in exit, or in Python's finalisation.
bool is_exiting(const Thread& thread);

/// An id that trials share when they ended in the same way. Empty for a pass.
std::string signature_of(const Ending& ending);

/// What names an ending that lies between ranks, or on the GPU, and not in one stack. Empty for any other.
Strings identity_in_job(const Ending& ending);

/// The distinct steps of a stack that overflowed, with or without offsets for those that have no name.
Strings recursion_of(const Thread& thread, bool with_offsets);

/// For a fault in no code but libc and Python: the function of libc that was called. Empty if it has no name.
std::string called_function(const Thread& thread);

/// For a thread that is blocked in Python: what it waits with, who called that, and the user's statement.
Strings python_wait_of(const Ending& ending);

/// The Python functions on the culprit's stack, innermost first, without those that a hang moved through.
Strings python_functions(const Ending& ending);

}  // namespace crashrate
