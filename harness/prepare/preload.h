#pragma once

#include <filesystem>
#include <string>

#include "base/text.h"

namespace crashrate {

/// The file that the dynamic loader takes for a path or a bare name. None of its code is run.
/// Throws InputError for a bad path, and Unavailable for a name that this machine does not have.
std::filesystem::path locate_library(const std::string& name, const Variables& variables);

/// A path to the library that LD_PRELOAD can hold, though that splits at spaces and colons.
std::string preloadable(const std::filesystem::path& library);

}  // namespace crashrate
