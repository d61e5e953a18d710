#pragma once

#include "model/run.h"

// Whose code a fault is in.
namespace crashrate {

/// The package that installed the file; nothing if none did.
std::optional<InstalledPackage> package_of(const std::string& path, const Conditions& conditions);

/// Where it died, which is no claim of who is to blame: that of the culprit's innermost frame past the
/// runtimes, Python and the GPU driver. Nothing if it died in a JIT's code or on entering a callback.
std::optional<InstalledPackage> package_of(const Ending& ending, const Conditions& conditions);

/// A place in the user's own code. Only the test may be known, and then the file is the test's and the line
/// 0.
struct Location {
  std::string file;
  int line = 0;
  std::string test;
  int cell = 0;  ///< Among a notebook's cells of code, from 1.
};

/// For a frame of the user's, which may be in a notebook's cell.
Location location_at(const CodePlace& place);

/// The innermost. For a fault on the GPU, that of the launch, and only if no other launch could have faulted.
std::optional<Location> location_of(const Ending& ending, const Conditions& conditions);
/// Where the host was. A fault on the GPU is reported to some later call.
std::optional<Location> where_noticed(const Ending& ending, const Conditions& conditions);

/// The lines of a native frame that are in the user's own sources, innermost first.
std::vector<CodePlace> users_places_in(const Frame& frame, const Conditions& conditions);

/// The innermost place in a project's folder, also where what was built from there has been installed.
std::optional<Location> location_within(const fs::path& folder, const Ending& ending,
                                        const Conditions& conditions);

/// Whether a Python frame's file is neither installed nor Python's own.
bool is_users_python(const std::string& file, const Process& process);

bool is_standard_python(const std::string& file);

/// The frames of what the thread itself was started to do. A forked child also has those of its parent's.
std::span<const CodePlace> task_of(const PythonThread& thread);
/// Among those; null if there is none.
const CodePlace* innermost_users_frame(const PythonThread& thread, const Process& process);

/// The package that provides a top-level module of Python.
std::optional<InstalledPackage> package_of_module(const std::string& module, const Conditions& conditions);

/// Whose some code is. Neither is set if that is not known.
struct Author {
  bool is_user = false;
  std::optional<InstalledPackage> package;
};

/// That of the thread's innermost Python frame outside the standard library.
Author python_author(const Ending& ending, const Process& process, const Thread& thread,
                     const Conditions& conditions);
/// That of one native frame.
Author native_author(const Frame& frame, const Conditions& conditions);

}  // namespace crashrate
