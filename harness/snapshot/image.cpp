#include "snapshot/image.h"

#include "base/pattern.h"
#include "snapshot/python_frames.h"

namespace crashrate {

PythonStacks ProcessImage::python_stacks() const {
  return read_python_stacks(*this, find_python(*this));
}

Strings ProcessImage::python_files() const {
  static const Pattern python(R"(/(lib)?python[0-9.]*[a-z]?(\.so[0-9.]*)?( \(deleted\))?$)");
  Strings files;
  for (const auto& one : mappings()) {
    if (one.is_code && !contains(files, one.path) && python.found_in(one.path)) files.push_back(one.path);
  }
  return files;
}

}  // namespace crashrate
