#pragma once

#include <memory>

#include "base/text.h"
#include "os/pause.h"
#include "os/proc.h"
#include "os/ptrace.h"

struct Elf;

namespace crashrate {

/// The segments and the notes of a core. Nothing in it is trusted.
class CoreFile {
 public:
  struct Segment {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    bool is_code = false;
    std::uint64_t dumped = 0;  ///< The kernel leaves out what it could read again from a file.
    std::string_view bytes;    ///< Fewer than were dumped, if the core was cut short.
  };

  /// Throws InputError, which calls it `name`.
  CoreFile(const fs::path& file, const std::string& name);

  /// Null if the process had nothing there.
  [[nodiscard]] const Segment* segment_at(std::uint64_t address) const;

  pid_t pid = 0;
  Strings command;                        ///< Empty if it was too long for the core's note.
  std::vector<os::PausedThread> threads;  ///< The one that took the signal is first. They have no calls.
  std::map<pid_t, user_regs_struct> raw_registers;
  int signal = 0;
  os::ptrace::Delivery delivery;
  std::vector<os::proc::Mapping> files;
  std::uint64_t entry = 0;  ///< Of the program.
  std::int64_t size = 0;
  std::int64_t whole_size = 0;

 private:
  void read_note(std::uint32_t type, std::string_view bytes);
  void read_files(std::string_view bytes);

  os::Fd file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::map<std::uint64_t, Segment, std::greater<>> segments_;
  std::uint64_t vdso_ = 0;
};

}  // namespace crashrate
