#pragma once

#include <filesystem>
#include <vector>

#include "model/case.h"

namespace crashrate {

/// What a C++ source file includes, directly or through its own headers.
struct Includes {
  std::vector<std::filesystem::path> files;  ///< The source, then each header found beside what includes it.
  std::vector<Use> uses;
};

Includes scan_includes(const std::filesystem::path& source);

/// The text files of a workload: its source with its headers, or the scripts that its command names.
std::vector<std::filesystem::path> sources_of(const Case& spec);

/// The text of one of those, however it was saved. A notebook has only its code.
std::string source_text(const std::filesystem::path& file);

}  // namespace crashrate
