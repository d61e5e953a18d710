#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace crashrate {

/// A folder that holds the cases/, repros/ and harness/python/ of this build, and the provoker, unpacked from
/// the program into the cache.
std::filesystem::path shipped_root();

struct EmbeddedFile {
  std::string_view path;  ///< Relative to the top of the source tree.
  std::string_view bytes;
};

/// The contents of that folder. The build writes the definition.
std::vector<EmbeddedFile> embedded_files();

}  // namespace crashrate
