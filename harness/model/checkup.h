#pragma once

#include <map>

#include "model/gpu.h"
#include "model/library.h"

namespace crashrate {

struct InstalledCopy {
  Library library;
  std::string found_in;         ///< "LD_LIBRARY_PATH", "system" or "environment".
  bool wins = false;            ///< A program with no search path of its own gets it.
  bool wins_for_torch = false;  ///< The environment's torch gets it, if torch is the first to ask.
};

/// What `doctor` finds.
struct Checkup {
  GpuInventory inventory;
  std::string environment;
  std::map<std::string, std::vector<InstalledCopy>> libraries;  ///< By the name that the loader is asked for.
  std::vector<Finding> findings;
  std::string trace_refusal;  ///< Empty if tracing works.
  Variables tools;            ///< The path of each optional program; empty if it is missing.
  std::string core_pattern;
};

}  // namespace crashrate
