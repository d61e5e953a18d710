#pragma once

#include <string_view>
#include <vector>

#include "base/text.h"

namespace crashrate {

/// A folder that holds the cases/, repros/ and harness/python/ of this build, and the libraries that trials
/// preload, unpacked from the program into the cache.
fs::path shipped_root();

/// Writes the same into another folder.
void unpack_shipped(const fs::path& folder);

struct EmbeddedFile {
  std::string_view path;  ///< Relative to the top of the source tree.
  std::string_view bytes;
};

/// The contents of that folder. The build writes the definition.
std::vector<EmbeddedFile> embedded_files();

}  // namespace crashrate
