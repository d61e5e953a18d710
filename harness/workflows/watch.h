#pragma once

#include "watch/keeper.h"

namespace crashrate {

struct WatchPlan {
  Strings command;
  std::optional<Seconds> stall;
  bool gpu_dump = false;
};

/// Runs the command, and ends this process as that ends. The findings are given in another process. If
/// watching cannot begin, it says why, and the command runs without.
[[noreturn]] void watch_job(const WatchPlan& plan, const Findings& findings);

}  // namespace crashrate
