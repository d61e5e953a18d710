#pragma once

#include "model/run.h"

// Whose code a fault is in.
namespace crashrate {

/// The package that installed the file; nothing if none did.
std::optional<InstalledPackage> package_of(const std::string& path, const Conditions& conditions);

/// That of the culprit's innermost frame past the runtimes, Python and the GPU driver.
std::optional<InstalledPackage> package_of(const Ending& ending, const Conditions& conditions);

/// A place in the user's own code. Only the test may be known, and then the file is the test's and the line
/// 0.
struct Location {
  std::string file;
  int line = 0;
  std::string test;
  int cell = 0;  ///< Among a notebook's cells of code, from 1.
};

/// The innermost.
std::optional<Location> location_of(const Ending& ending, const Conditions& conditions);

/// Whether a Python frame's file is neither installed nor Python's own.
bool is_users_python(const std::string& file, const Process& process);

}  // namespace crashrate
