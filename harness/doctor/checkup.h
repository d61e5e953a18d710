#pragma once

#include <map>

#include "environments/environment.h"
#include "model/library.h"
#include "model/machine.h"
#include "report/json.h"
#include "report/sections.h"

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

/// Surveys the GPU stack that trials in this environment would get. It loads none of it.
Checkup check_up(const Environment& environment);

Document checkup_document(const Checkup& checkup);
Json checkup_json(const Checkup& checkup);

}  // namespace crashrate
