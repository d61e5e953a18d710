#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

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

/// The venv or conda prefix that the path lies in; empty if there is none.
std::filesystem::path prefix_holding(const std::filesystem::path& path);

/// The environment's python3. Throws Unavailable.
std::filesystem::path python_of(const Environment& environment);

struct PythonInfo {
  std::string version;                         ///< With a "t" at its end if it is free-threaded.
  std::vector<std::filesystem::path> folders;  ///< That it imports packages from, in order.
};

/// Empty if the environment has no Python.
PythonInfo ask_python(const Environment& environment);

/// Throws Unavailable if one of the modules is not installed, for a script in `folder`. It imports none.
void require_modules(const Environment& environment, const Words& modules,
                     const std::filesystem::path& folder);

/// Programs that crashrate uses if the environment has them.
std::optional<std::filesystem::path> find_compute_sanitizer(const Variables& variables);
std::optional<std::filesystem::path> find_py_spy(const Variables& variables);

/// Tells the user of a slow step.
using Notify = std::function<void(const std::string&)>;

struct Dialogue {
  Notify notify;
  /// Shows a plan, and returns only if the user agrees to it.
  std::function<void(const std::string&)> ask;
};

}  // namespace crashrate
