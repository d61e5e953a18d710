#pragma once

#include <filesystem>

#include "base/text.h"

namespace crashrate {

inline bool is_notebook(const std::filesystem::path& file) {
  return extension_of(file) == ".ipynb";
}

/// The text of each code cell. Throws InputError unless it is a notebook of Python.
Words code_cells(std::string_view notebook);

/// A notebook with these cells, and no outputs.
std::string notebook_of(const Words& cells);

}  // namespace crashrate
