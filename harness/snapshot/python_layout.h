#pragma once

#include "snapshot/image.h"

namespace crashrate {

/// Where one build of CPython keeps what leads to its frames. Each number is an offset in bytes.
struct PythonLayout {
  struct Offsets {
    std::uint64_t first_interpreter;               ///< In the runtime.
    std::uint64_t next_interpreter, first_thread;  ///< In an interpreter.
    std::uint64_t gil_is_locked;  ///< Before 3.12 in the runtime, and since then in an interpreter.
    std::uint64_t gil_holder;
    std::uint64_t next_thread, thread_id, top_frame;         ///< In a thread's state.
    std::uint64_t caller, code, instruction, locals, owner;  ///< In a frame.
    std::uint64_t file, name, lines, first_line, bytecode;   ///< In a code object.
    /// Without the GIL, each thread runs a copy of the bytecode: which one, in a frame, and all, in the code.
    std::uint64_t copy_in_use, copies;
  };

  int minor = 0;
  std::uint64_t runtime = 0;  ///< An address.
  Offsets at{};
  std::uint64_t shared_keys = 0;  ///< In a class: the names of its instances' attributes.
  bool is_free_threaded = false;

  /// The size of the head of every object, which ends with its type.
  [[nodiscard]] std::uint64_t head() const { return is_free_threaded ? 32 : 16; }
  [[nodiscard]] bool is_known() const { return at.first_interpreter != 0; }
};

/// Nothing if the process has no Python 3.7 or later.
std::optional<PythonLayout> find_python(const ProcessImage& image);

}  // namespace crashrate
