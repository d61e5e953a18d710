#pragma once

#include <set>

#include "base/text.h"

namespace crashrate {

inline bool is_notebook(const fs::path& file) {
  return extension_of(file) == ".ipynb";
}

/// Whether the text looks like a notebook's.
inline bool holds_cells(std::string_view bytes) {
  return trim(bytes).starts_with('{') && contains(bytes, "\"cell_type\"");
}

/// The text of each code cell; one with the tag `skip-execution` is empty. Throws InputError unless it is a
/// notebook of Python.
Strings code_cells(std::string_view notebook);

/// The places among those of the cells with the tag `raises-exception`.
std::set<std::size_t> cells_that_may_raise(std::string_view notebook);

/// A notebook with these cells, and no outputs.
std::string notebook_of(const Strings& cells, const std::set<std::size_t>& may_raise = {});

/// A source's text, however it was saved. A notebook keeps only its code.
inline std::string source_text(const fs::path& file, std::string_view bytes) {
  return is_notebook(file) ? notebook_of(code_cells(bytes), cells_that_may_raise(bytes)) : plain_text(bytes);
}

}  // namespace crashrate
