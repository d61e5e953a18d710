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
  fs::path nvcc;         ///< Only for a CUDA source...
  int architecture = 0;  ///< ...with what it compiles for, such as 90. 0 leaves that to it.
};

/// Looks in the environment first, and for CUDA's libraries then in the system's toolkit. Throws Unavailable.
Sdk find_sdk(const std::vector<Use>& uses, const Environment& environment, const PythonInfo& python);

/// The same with nvcc, and with the runtime that belongs to that. `capability` is the card's, or 0.
Sdk find_sdk_with_nvcc(const std::vector<Use>& uses, const Environment& environment, const PythonInfo& python,
                       int capability);

}  // namespace crashrate
