#pragma once

#include "model/snapshot.h"
#include "runtime/watch_board.h"
#include "snapshot/symbols.h"

namespace crashrate {

/// Adds the crash of the thread that has posted the notice, with its process's libraries. All of the process
/// stands still meanwhile, since without `watch` it would be dead.
void read_dying_process(const Notice& notice, Symbols& symbols, Snapshot& job);

}  // namespace crashrate
