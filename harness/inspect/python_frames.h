#pragma once

#include <sys/types.h>

#include <filesystem>

#include "model/stack.h"

namespace crashrate {

/// Whether any of the mapped files is a Python interpreter.
bool maps_python(const Words& files);

/// The Python stacks of a stopped process, read by py-spy. None if the interpreter has been finalised.
std::vector<PythonThread> python_threads(const std::filesystem::path& py_spy, pid_t pid);

}  // namespace crashrate
