#pragma once

#include <sys/types.h>

#include <filesystem>

#include "model/stack.h"

namespace crashrate {

/// Whether any of the mapped files is a Python interpreter.
bool maps_python(const Words& files);

/// Adds the Python stacks of a stopped process, which py-spy reads, or else why there are none.
void add_python_threads(const std::filesystem::path& py_spy, Snapshot& process);

}  // namespace crashrate
