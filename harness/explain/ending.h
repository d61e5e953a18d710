#pragma once

#include "model/snapshot.h"

namespace crashrate {

/// How the job ended, with its signature and bug. With `root_only`, a crash in a child process is left out.
Ending ending_of(const Snapshot& job, bool root_only = false);

/// Shells and `docker run` report a signal as 128 plus its number.
int signal_in(const ExitStatus& exit);

/// Makes a stack that was only printed the ending's one stack.
void add_printed_stack(const std::vector<Frame>& frames, Ending& ending);

/// Adds the error, and the kernel that the output names.
void add_gpu_error(const StickyError& error, const std::string& output, Ending& ending);

/// Gives an ending the phase, signature and bug that follow from its other fields.
void identify(Ending& ending);

/// A sentence for each fault that a handler ended in a way that is no crash.
Strings notes_on_handled_faults(const Snapshot& job);

}  // namespace crashrate
