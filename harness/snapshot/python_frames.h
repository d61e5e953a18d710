#pragma once

#include "snapshot/python_layout.h"

namespace crashrate {

/// Reads them from the memory of the process alone.
/// `python` is what `find_python` gave, which may have been called while the process still ran.
PythonStacks read_python_stacks(const ProcessImage& image, const std::optional<PythonLayout>& python);

}  // namespace crashrate
