#pragma once

#include <span>

#include "snapshot/image.h"

namespace crashrate {

/// Reads what a stopped process knows of its own end. Its memory may be damaged, so nothing read is trusted.
class ProcessMemory {
 public:
  explicit ProcessMemory(const ProcessImage& image) : image_(image) {}

  /// What glibc said as it aborted; empty if it did not.
  [[nodiscard]] std::string abort_message() const;

  /// What the C++ runtime has printed of the exception that a thread, with this stack pointer, is aborting
  /// for.
  [[nodiscard]] std::string uncaught_exception(std::uint64_t stack) const;

  /// A variable as it is now. /proc has only those that the process began with.
  [[nodiscard]] std::string variable(const std::string& name) const;

  /// The words and the variables that the process began with.
  [[nodiscard]] std::pair<Strings, Variables> first_arguments() const;

  /// Where a file is mapped; 0 if it is not.
  [[nodiscard]] std::uint64_t base_of(const std::string& path) const;

  /// Nothing if no file is mapped there, or its size cannot be read.
  [[nodiscard]] std::optional<MappedFile> file_at(std::uint64_t address) const;

  /// Where the calls of new, delete, malloc and free go, for each library of the frames in turn.
  [[nodiscard]] std::vector<Binding> allocators_of(std::span<const Frame> frames) const;

  /// If the stack is in a C++ library's initialiser: a function of that library, from the namespace of the
  /// faulting one, whose calls go to another library's copy.
  [[nodiscard]] std::optional<Binding> diverted_function(std::span<const Frame> frames) const;

 private:
  [[nodiscard]] const os::proc::Mapping* mapping_at(std::uint64_t address) const;
  [[nodiscard]] std::uint64_t libc_pointer(const std::string& name) const;
  [[nodiscard]] std::string provider_of(const std::string& symbol, const std::string& caller,
                                        std::uint64_t slot) const;

  const ProcessImage& image_;
};

}  // namespace crashrate
