#pragma once

#include "model/ranks.h"

// Where one rank is, by the stacks of its processes and by its flight recorder.
namespace crashrate {

/// `stacks` may be empty.
Stand stand_of(const std::vector<Process>& stacks, const std::optional<FlightRecord>& flight);

/// Marks the thread that the rank's stand is of as the culprit, and puts it and its process in front.
std::vector<Process> with_stand_first(std::vector<Process> stacks);

/// Whether it waits for other ranks, or did until it ended.
bool is_waiting(const Stand& stand);

/// Whether it has ended, or is leaving its group.
bool has_left(const Stand& stand);

/// Whether the thread is in a call to the GPU's driver.
bool is_in_driver(const Thread& thread);

}  // namespace crashrate
