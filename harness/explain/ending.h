#pragma once

#include "model/snapshot.h"

namespace crashrate {

/// How the job ended, with its signature and bug. With `root_only`, a crash in a child process is left out.
Ending ending_of(const Snapshot& job, bool root_only = false);

/// Gives an ending the phase, signature and bug that follow from its other fields.
void identify(Ending& ending);

/// A sentence for each fault that a handler ended in a way that is no crash.
Strings notes_on_handled_faults(const Snapshot& job);

}  // namespace crashrate
