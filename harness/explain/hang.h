#pragma once

#include "model/trial.h"

namespace crashrate {

/// Notes which frames of `first` have changed by the time of `later`, another look at the same process.
void note_movement(Snapshot& first, const Snapshot& later);

/// Puts first the process that a hang belongs to, the oldest that is not just waiting for a child, and marks
/// its main thread as the culprit.
std::vector<Snapshot> blame_process(std::vector<Snapshot> processes);

/// If that thread only waits for others, blames the one that is stuck instead, in whichever process it is.
void blame_stuck_thread(std::vector<Snapshot>& processes);

}  // namespace crashrate
