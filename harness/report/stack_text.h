#pragma once

#include "model/trial.h"

namespace crashrate {

/// A few lines that place a fault: its first relevant frames, and any child process.
Strings stack_summary(const Ending& ending, std::size_t most_frames);

/// Every process and thread that was read.
std::string stacks_text(const Ending& ending);

/// A line for each process, with the place of its main thread.
Strings places_of(const std::vector<Process>& processes);

}  // namespace crashrate
