#pragma once

#include <functional>

#include "model/sighting.h"
#include "watch/board.h"

namespace crashrate {

/// Where the keeper's findings go. Each replaces the one before it.
struct Findings {
  std::function<void(const Sighting&)> keep;
  std::function<void(const std::string&)> say;
};

/// The keeper is the job's sibling. It reads processes that crash, and a job that has stalled, until the job
/// ends. `job` has its command, folder and variables.
void keep_watch(const Board& board, const Sighting& job, std::optional<Seconds> stall,
                const Findings& findings);

}  // namespace crashrate
