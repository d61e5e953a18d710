#pragma once

#include <span>

#include "base/pattern.h"
#include "model/trial.h"

// What the frames of a stack are, and whose.
namespace crashrate {

/// A function's name without its return type, arguments, template arguments and the compiler's suffixes.
std::string plain_name(std::string_view function);
/// "libfoo.so+0x1a2b".
std::string place_of(const Frame& frame);
/// "foo::bar (libfoo.so, bar.cpp:12)", or its place if it has no name.
std::string short_frame(const Frame& frame);

/// Whether it is part of libc, or of the C++, Rust, Go, Java, OpenMP or sanitizer runtime, or of how they
/// die.
bool is_runtime(const Frame& frame);

/// Whether its file is a runtime's library. A runtime's function that is compiled into other code is not.
bool is_in_runtime_library(const Frame& frame);

/// Whether it is part of the dynamic loader.
bool is_loader(const Frame& frame);

/// Whether it is part of Python, or of ctypes or cffi.
bool is_interpreter(const Frame& frame);

/// Whether it is part of ctypes or cffi, which call C with whatever they are given.
bool is_foreign_call(const Frame& frame);

/// Whether it is part of the interpreter, or of an extension module that comes with Python.
bool comes_with_python(const Frame& frame);

bool runs_python_code(const Frame& frame);

/// The frames that say where it went wrong: all but the runtime's, or all if there are no others.
std::vector<Frame> relevant_frames(std::span<const Frame> frames);

/// The frames of the program and its libraries, up to the Python code that called them, if any did.
std::vector<Frame> own_frames(std::span<const Frame> frames);

/// A short name for the code that a file belongs to, with no version: "torch", "arrow", "my_program".
std::string code_name(const std::string& path);

/// The code that the thread was sent into: the outermost library of its own frames, or else the program.
/// Empty if it has no own frames.
std::string entered_code(const Thread& thread);

bool passes_through(const Thread& thread, const Pattern& functions);

/// Whether it waits for work, time or another thread, as a healthy thread does. Waiting for a lock is not
/// that.
bool is_idle(const Thread& thread);
bool waits_for_lock(const Thread& thread);
bool waits_for_gil(const Thread& thread);

/// Whether one of the frames of the runtime or of Python at the top of the stack has such a name.
bool is_inside(const Thread& thread, const Pattern& functions);

/// Whether Python or the program runs it, rather than a library's own pool.
bool is_callers_thread(const Thread& thread);

/// The Python stack of that thread; null if it is not known.
const PythonThread* python_stack_of(const Process& process, const Thread& thread);

}  // namespace crashrate
