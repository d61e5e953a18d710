#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

namespace crashrate {

/// Where trials find their Python and their libraries.
struct Environment {
  fs::path prefix;  ///< Empty for a caller who has activated nothing.
  bool is_callers = true;
  Variables variables;  ///< All of them, as activation leaves them.
};

/// Activates a venv, a conda prefix, or libtorch as a folder or a zip. An empty path gives the caller's
/// environment. Nothing in the environment is changed. Throws InputError.
Environment activate(const fs::path& path);

/// The venv or conda prefix that the path lies in; empty if there is none.
fs::path prefix_holding(const fs::path& path);

/// The environment's python3. Throws Unavailable.
fs::path python_of(const Environment& environment);

/// For a Python that crashrate runs for itself: without the variables that change how a trial's Python
/// behaves.
Variables helper_variables(Variables variables);

struct PythonInfo {
  std::string version;            ///< With a "t" at its end if it is free-threaded.
  std::vector<fs::path> folders;  ///< That it imports packages from, in order.
};

/// Empty if the environment has no Python.
PythonInfo ask_python(const Environment& environment);

/// The file of each of these top-level modules that the environment has, by name; empty for one that is no
/// file. It imports none. `folder` is searched first, unless it is empty.
Variables find_modules(const Environment& environment, const Strings& modules, const fs::path& folder = {});

/// Throws Unavailable if one of the modules is not installed, for a script in `folder`. It imports none.
void require_modules(const Environment& environment, const Strings& modules, const fs::path& folder);

/// It is used if the environment has it.
std::optional<fs::path> find_compute_sanitizer(const Variables& variables);

/// Tells the user of a slow step.
using Notify = std::function<void(const std::string&)>;

struct Dialogue {
  Notify notify;
  /// Shows a plan, and returns only if the user agrees to it.
  std::function<void(const std::string&)> ask;
};

}  // namespace crashrate
