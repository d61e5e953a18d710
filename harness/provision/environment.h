#pragma once

#include <filesystem>
#include <vector>

#include "model/text.h"

namespace crashrate {

/// Where trials find their Python and their libraries.
struct Environment {
  std::filesystem::path prefix;  ///< Empty for a caller who has activated nothing.
  bool is_callers = true;
  Variables variables;  ///< All of them, as activation leaves them.
};

/// Activates a venv, a conda prefix, or libtorch as a folder or a zip. An empty path gives the caller's
/// environment. Nothing in the environment is changed. Throws InputError.
Environment activate(const std::filesystem::path& path);

/// The environment's python3. Throws Unavailable.
std::filesystem::path python_of(const Environment& environment);

/// The folders that its Python imports packages from, in order. None if it has no Python.
std::vector<std::filesystem::path> package_folders(const Environment& environment);

}  // namespace crashrate
