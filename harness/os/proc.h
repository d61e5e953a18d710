#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "os/variables.h"

/// What /proc says of a thread. Each gives an empty answer for one that has gone.
namespace crashrate::os::proc {

std::filesystem::path file(pid_t tid, const char* name);

std::string name(pid_t tid);

/// Where one of its descriptors leads, or with AT_FDCWD its working folder.
std::string open_file(pid_t tid, int descriptor);

struct Status {
  pid_t process = 0;
  pid_t parent = 0;
  int threads = 0;
  char state = 0;  ///< As `ps` shows it.
  pid_t tracer = 0;
  unsigned user = 0;
  std::uint64_t pending = 0;
  std::uint64_t caught = 0;
  std::uint64_t ignored = 0;

  [[nodiscard]] bool has_ended() const {
    return process == 0 || ((state == 'Z' || state == 'X') && threads <= 1);
  }
  [[nodiscard]] bool has_pending(int signal) const { return ((pending >> (signal - 1)) & 1U) != 0; }
  [[nodiscard]] bool catches(int signal) const { return ((caught >> (signal - 1)) & 1U) != 0; }
  [[nodiscard]] bool ignores(int signal) const { return ((ignored >> (signal - 1)) & 1U) != 0; }
};

Status status(pid_t tid);

/// In the order of their ids.
std::vector<pid_t> threads(pid_t pid);

/// Whether it has been forked, and has not called exec since.
bool is_fork(pid_t pid);

/// What the main thread has passed to `write` so far.
std::uint64_t bytes_written(pid_t pid);

std::vector<std::string> command_line(pid_t tid);

/// The variables that its process began with.
Variables variables(pid_t tid);

/// For a traced thread that is stopped at its exec: the program will not see this NAME=VALUE under its name.
void hide_variable(pid_t tid, const std::string& entry);

struct Mapping {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t offset = 0;  ///< In the file.
  bool is_code = false;
  bool is_shared = false;
  std::string path;
};

/// The mappings of files and of the vDSO, by address. Memory that processes share always counts as a file.
std::vector<Mapping> mappings(pid_t tid);

/// The files that are mapped as code, sorted.
std::vector<std::string> mapped_code(pid_t tid);

}  // namespace crashrate::os::proc
