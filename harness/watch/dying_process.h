#pragma once

#include "model/snapshot.h"
#include "runtime/watch_board.h"
#include "snapshot/symbols.h"

namespace crashrate {

/// The crash of the thread that has posted the notice. The job gets its libraries and any note. All of the
/// process stands still meanwhile, since without `watch` it would be dead.
std::optional<Crash> read_dying_process(const Notice& notice, Symbols& symbols, Snapshot& job);

}  // namespace crashrate
