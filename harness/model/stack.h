#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/names.h"

namespace crashrate {

struct Frame {
  std::string path;          ///< Of the mapped file. Empty for code in none, such as a JIT's.
  std::uint64_t offset = 0;  ///< From the file's load base; with no file, the address.
  std::string function;      ///< Demangled. Empty where the file is stripped.
  std::string source;        ///< "file:line", where there is debug information.
  std::string rust_symbol;   ///< If it is Rust's, as it is mangled.

  bool operator==(const Frame&) const = default;
};

/// The name of the frame's file, without its folder.
inline std::string module_of(const Frame& frame) {
  return frame.path.substr(frame.path.rfind('/') + 1);
}

/// One or more threads with the same stack.
struct Thread {
  std::vector<int> ids;
  std::string name;
  bool is_main = false;
  bool is_culprit = false;    ///< It faulted, or it is the one that a hang is attributed to.
  bool running = false;       ///< In a hang: it was computing, and not blocked.
  std::vector<Frame> frames;  ///< Innermost first.
  int moving = 0;             ///< In a hang: how many of the first frames changed while it was watched.
};

struct PythonThread {
  std::string name;
  int id = 0;      ///< The kernel's, where it is known.
  Words frames;    ///< Innermost first, as "function (file:line)".
  int moving = 0;  ///< As in Thread.
};

/// One process, at the moment of a fault or a hang.
struct Snapshot {
  int pid = 0;
  bool is_root = false;
  Words command;
  std::string directory;
  std::optional<std::int64_t> rank;
  std::vector<Thread> threads;  ///< The culprit first.
  Variables build_ids;          ///< By path, for the files in the frames.
  std::vector<PythonThread> python;
};

enum class Phase : std::uint8_t { load, run, exit };
constexpr auto names(Phase /*tag*/) {
  return std::to_array<std::string_view>({"load", "run", "exit"});
}

}  // namespace crashrate
