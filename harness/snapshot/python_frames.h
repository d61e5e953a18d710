#pragma once

#include "snapshot/python_layout.h"

namespace crashrate {

/// Names places in a process's code objects. The image must outlive it.
class PythonCode {
 public:
  PythonCode(const ProcessImage& image, const std::optional<PythonLayout>& layout)
      : image_(image), layout_(layout) {}

  /// `position` is in bytes. With no file, if it is no code of the program's.
  CodePlace place(std::uint64_t code, std::int64_t position);

 private:
  const ProcessImage& image_;
  std::optional<PythonLayout> layout_;
  std::map<std::uint64_t, std::pair<CodePlace, std::string>> codes_;  ///< Its start, and its table of lines.
};

/// Reads them from the memory of the process alone.
/// `python` is what `find_python` gave, which may have been called while the process still ran.
PythonStacks read_python_stacks(const ProcessImage& image, const std::optional<PythonLayout>& python);

}  // namespace crashrate
