#pragma once

#include "snapshot/python_layout.h"

namespace crashrate {

/// Reads a few kinds of Python's objects by their addresses. A damaged one gives an empty answer or nonsense,
/// and never a long wait.
class PythonObjects {
 public:
  PythonObjects(const ProcessImage& image, const PythonLayout& layout) : image_(image), layout_(layout) {}

  /// 0 if it cannot be read.
  [[nodiscard]] std::uint64_t word(std::uint64_t address) const {
    return image_.read_word(address).value_or(0);
  }
  /// Since 3.14, the lowest bits of a frame's references are a tag.
  [[nodiscard]] std::uint64_t reference(std::uint64_t address) const { return word(address) & ~3ULL; }

  [[nodiscard]] bool has_type(std::uint64_t object, const std::string& name) const;
  [[nodiscard]] std::string bytes(std::uint64_t object) const;
  /// In UTF-8, or for a path in the bytes that it has on the disk.
  [[nodiscard]] std::string text(std::uint64_t object) const;
  /// Of an instance of a class that was written in Python. 0 if it has none.
  [[nodiscard]] std::uint64_t attribute(std::uint64_t object, std::string_view name) const;

 private:
  [[nodiscard]] std::uint64_t type_of(std::uint64_t object) const {
    return word(object + layout_.head() - 8);
  }
  [[nodiscard]] std::uint64_t value_in(std::uint64_t keys, std::uint64_t values, std::string_view name) const;

  const ProcessImage& image_;
  const PythonLayout& layout_;
};

}  // namespace crashrate
