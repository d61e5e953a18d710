#pragma once

#include <filesystem>

namespace crashrate {

/// A folder that holds the cases/ and repros/ of this build, unpacked from the program into the cache.
std::filesystem::path shipped_root();

}  // namespace crashrate
