#pragma once

#include <string>

#include "model/text.h"
#include "model/time.h"

namespace crashrate {

/// What a rate was measured under. Results under different conditions are never pooled.
struct Conditions {
  int jobs = 1;
  bool trace = false;
  Seconds timeout{};
  std::string gpu;  ///< The names of the visible GPUs; empty if there are none.
  int gpus = 0;
  int gpus_spread_over = 0;
  std::string driver;
  std::string kernel;
  std::string cpu;
  int cpus = 0;
  std::string environment;  ///< The prefix that was activated.
  std::string workload;     ///< A fingerprint of the source or the command.
  Variables built_with;     ///< For a C++ repro, the versions of the compiler and of each library.
  Variables params;
  Variables variables;  ///< Those that were set for the trials, and inherited ones known to move rates.
  Words preload;
  double load = 0;  ///< The machine's load average at the start. It is recorded, but is not part of the id.
};

std::string id_of(const Conditions& conditions);

}  // namespace crashrate
