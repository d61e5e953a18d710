#pragma once

#include <span>

#include "model/stack.h"
#include "os/proc.h"

namespace crashrate {

/// Reads what a stopped process knows of its own end. Its memory may be damaged, so nothing read is trusted.
class ProcessMemory {
 public:
  /// `tid` is any thread of the process that is stopped now.
  explicit ProcessMemory(pid_t tid) : tid_(tid), mappings_(os::proc::mappings(tid)) {}

  /// What glibc said as it aborted; empty if it did not.
  [[nodiscard]] std::string abort_message() const;

  /// The end of what it wrote to a standard output or error that is a file with no name, as pytest's are.
  [[nodiscard]] std::string captured_output() const;

  /// A variable as it is now. /proc has only those that the process began with.
  [[nodiscard]] std::string variable(const std::string& name) const;

  /// Nothing if no file is mapped there, or its size cannot be read.
  [[nodiscard]] std::optional<MappedFile> file_at(std::uint64_t address) const;

  /// Where the calls of new, delete, malloc and free go, for each library of the frames in turn.
  [[nodiscard]] std::vector<Binding> allocators_of(std::span<const Frame> frames) const;

  /// If the stack is in a C++ library's initialiser: a function of that library, from the namespace of the
  /// faulting one, whose calls go to another library's copy.
  [[nodiscard]] std::optional<Binding> diverted_function(std::span<const Frame> frames) const;

 private:
  [[nodiscard]] const os::proc::Mapping* mapping_at(std::uint64_t address) const;
  [[nodiscard]] std::uint64_t base_of(const std::string& path) const;
  [[nodiscard]] std::filesystem::path readable(const std::string& path) const;
  [[nodiscard]] std::string program() const;
  [[nodiscard]] std::uint64_t libc_pointer(const std::string& name) const;
  [[nodiscard]] std::string provider_of(const std::string& symbol, const std::string& caller,
                                        std::uint64_t slot) const;

  pid_t tid_;
  std::vector<os::proc::Mapping> mappings_;
};

}  // namespace crashrate
