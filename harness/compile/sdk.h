#pragma once

#include <vector>

#include "environments/environment.h"
#include "model/case.h"

namespace crashrate {

/// The headers and libraries that a repro is compiled against.
struct Sdk {
  int standard = 20;
  Strings defines;
  std::vector<fs::path> include_folders;
  std::vector<fs::path> libraries;
  Variables versions;
};

/// Looks in the environment first, and for CUDA's libraries then in the system's toolkit. Throws Unavailable.
Sdk find_sdk(const std::vector<Use>& uses, const Environment& environment, const PythonInfo& python);

}  // namespace crashrate
