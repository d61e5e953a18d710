#pragma once

#include <vector>

#include "model/case.h"

namespace crashrate {

/// What a C++ source file includes, directly or through its own headers.
struct Includes {
  std::vector<fs::path> files;  ///< The source, then each header found beside what includes it.
  std::vector<Use> uses;
};

Includes scan_includes(const Workload& work);

/// The includes of torch or CUDA with which a source without comments starts, and the macros before them.
std::string heavy_includes_in(const std::string& text);

}  // namespace crashrate
