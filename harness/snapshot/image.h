#pragma once

#include "model/stack.h"
#include "os/proc.h"
#include "os/processor.h"

namespace crashrate {

struct PythonStacks {
  std::vector<PythonThread> threads;    ///< Without their ids.
  std::vector<std::uint64_t> pthreads;  ///< Each one's pthread_t.
  std::string problem;                  ///< Why there are none, if the process has Python.
};

/// One process that holds still, whatever it is read from. A new source of snapshots derives from this, and
/// hands itself to a ProcessReader. Whatever cannot be read is empty.
class ProcessImage {
 public:
  virtual ~ProcessImage() = default;

  /// As many of the bytes as can be read.
  [[nodiscard]] virtual std::string read(std::uint64_t address, std::size_t size) const = 0;
  [[nodiscard]] virtual std::optional<os::Registers> registers(int thread) const = 0;
  /// The mappings of files and of the vDSO, by address.
  [[nodiscard]] virtual const std::vector<os::proc::Mapping>& mappings() const = 0;
  /// Its id, command and folder.
  [[nodiscard]] virtual Process outline() const = 0;
  [[nodiscard]] virtual std::string program() const = 0;

  [[nodiscard]] virtual PythonStacks python_stacks() const;
  /// Where the file that it has mapped under this path can be opened.
  [[nodiscard]] virtual fs::path file(const std::string& path) const { return path; }
  [[nodiscard]] virtual Variables first_variables() const { return {}; }
  [[nodiscard]] virtual std::string thread_name(int /*thread*/) const { return ""; }
  [[nodiscard]] virtual std::optional<os::SystemCall> system_call(int /*thread*/) const {
    return std::nullopt;
  }
  /// The inode of the pipe that the descriptor is an end of; 0 if it is none.
  [[nodiscard]] virtual std::int64_t pipe_of(int /*descriptor*/) const { return 0; }
  /// Fills in the process's parent, pipes and handlers.
  virtual void add_ties(Process& /*process*/) const {}
  /// As in Crash.
  [[nodiscard]] virtual std::string hidden_output() const { return ""; }

  /// The program or library that is Python, or both.
  [[nodiscard]] Strings python_files() const;

  [[nodiscard]] std::optional<std::uint64_t> read_word(std::uint64_t address) const {
    std::uint64_t word = 0;
    const bool is_whole =
        read(address, sizeof word).copy(reinterpret_cast<char*>(&word), sizeof word) == sizeof word;
    return is_whole ? std::optional(word) : std::nullopt;
  }
};

}  // namespace crashrate
