#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/names.h"
#include "base/user_text.h"

namespace crashrate {

struct SourceLine {
  std::string file;  ///< Empty if it is not known.
  int line = 0;

  bool operator==(const SourceLine&) const = default;
};

/// A frame of Python, or a call that was inlined.
struct CodePlace {
  std::string function;
  std::string file;
  int line = 0;  ///< 0 if it is not known.

  bool operator==(const CodePlace&) const = default;
};

/// "file:line", or empty.
std::string to_string(const SourceLine& source);
/// "function (file:line)".
std::string to_string(const CodePlace& place);
Strings to_strings(const std::vector<CodePlace>& places);

/// The path of a frame that is known only from a printed stack, which does not say what file it is in.
inline constexpr std::string_view reported_path = "[reported]";

struct Frame {
  std::string path;                ///< Of the mapped file. Empty for code in none, such as a JIT's.
  std::uint64_t offset = 0;        ///< From the file's load base; with no file, the address.
  Identifier function;             ///< Demangled. Empty where the file is stripped.
  SourceLine source;               ///< Where there is debug information.
  std::vector<CodePlace> inlined;  ///< The calls that were inlined here, innermost first.

  bool operator==(const Frame&) const = default;
};

/// The name of the frame's file, without its folder.
inline std::string module_of(const Frame& frame) {
  return frame.path.substr(frame.path.rfind('/') + 1);
}

NAMED_ENUM(WaitKind, none,
           thread,     ///< For the thread with this id to end.
           child,      ///< For the child with this id to end; 0 for any.
           pipe_data,  ///< For bytes in the pipe with this inode.
           pipe_room,
           shared_lock  ///< On a futex that other processes have too.
)

/// What a thread is blocked on with no time limit, where the kernel says more than "a futex of its own".
struct Wait {
  WaitKind kind = WaitKind::none;
  std::int64_t object = 0;

  bool operator==(const Wait&) const = default;
};

/// One or more threads with the same stack.
struct Thread {
  std::vector<int> ids;  ///< Empty for a stack that was only printed.
  std::string name;
  bool is_main = false;
  bool is_culprit = false;    ///< It faulted, or it is one of those that a hang comes down to.
  bool running = false;       ///< In a hang: it was computing, and not blocked.
  std::vector<Frame> frames;  ///< Innermost first.
  int moving = 0;             ///< In a hang: how many of the first frames changed while it was watched.
  /// It was blocked with no time limit, in a wait that only another thread of its process can end.
  bool waits_for_thread = false;
  int lock_holder = 0;            ///< The thread that held the mutex that it was waiting for, if any.
  bool holder_has_ended = false;  ///< That thread was one of this process, and ended with the mutex.
  Wait wait;
};

struct PythonThread {
  std::string name;
  int id = 0;                     ///< The kernel's, where it is known.
  std::vector<CodePlace> frames;  ///< Innermost first.
  int moving = 0;                 ///< As in Thread.
  bool holds_gil = false;         ///< In a hang: at every look.
  Identifier statement;           ///< In a hang: a digest of the line of the user's that it is on.
};

/// A file whose mapping a SIGBUS touched.
struct MappedFile {
  std::string path;
  std::int64_t offset = 0;   ///< Of the fault, in the file.
  std::int64_t size = 0;     ///< Of the file, just after the fault.
  bool has_no_room = false;  ///< Its file system was full.
};

/// What a SIGILL was for.
struct RefusedInstruction {
  bool is_trap = false;  ///< It is one that compilers emit in order to stop a program.
  std::string family;    ///< Such as "AVX-512". Empty if it is not known.
};

/// The library that the loader has sent another's calls of a function to.
struct Binding {
  std::string caller;
  std::string symbol;
  std::string provider;
};

/// One process, at the moment of a fault or a hang.
struct Process {
  int pid = 0;  ///< 0 if it is not known.
  bool is_root = false;
  UserCommand command;
  std::string directory;
  std::optional<std::int64_t> rank;
  std::vector<Thread> threads;  ///< The culprit first.
  Variables build_ids;          ///< By path, for the files in the frames.
  std::vector<PythonThread> python;
  std::string python_problem;  ///< Why a Python process has no Python frames.
  std::string test;            ///< The pytest test that was running.
  int threads_at_fork = 0;     ///< How many its parent had. 0 if it has called exec since.
  std::optional<MappedFile> mapped_file;
  std::optional<RefusedInstruction> instruction;
  std::vector<Binding> allocators;  ///< For a fault in an allocator, those of the stack's libraries.
  /// For a fault as a library sets itself up: one of its own functions that the loader found elsewhere.
  std::optional<Binding> diverted;
  int parent = 0;
  bool has_handlers =
      false;  ///< In a hang: it catches a signal that programs wait for, which could end any wait in Python.
  std::vector<std::int64_t> pipes_read;     ///< In a hang: the inodes of those that it has open to read...
  std::vector<std::int64_t> pipes_written;  ///< ...and to write.
};

enum class Phase : std::uint8_t { load, run, exit };
constexpr auto names(Phase /*tag*/) {
  return std::to_array<std::string_view>({"load", "run", "exit"});
}

}  // namespace crashrate
