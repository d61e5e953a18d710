#pragma once

#include <span>

#include "explain/signature.h"

// How a process came to die, as far as its stacks and last words show.
namespace crashrate {

/// A stack that overflows with this many frames is in a recursion.
inline constexpr std::size_t deep_stack = 100;

/// Whether the fault touched the first 64 KiB, which Linux leaves unmapped so that null pointers fault.
bool is_near_null(const Ending& ending);

/// Whether the allocator found its own records damaged, or faulted on them. The damage was then done earlier.
bool has_damaged_heap(const Ending& ending);

/// Whether the allocator refused the very pointer that it was given.
bool has_bad_free(const Ending& ending);

/// Whether a thread other than the main one faulted while the process was exiting.
bool outlives_exit(const Ending& ending);

/// Whether another thread that Python or the program runs was at work in the same code as the culprit.
bool has_second_caller(const Ending& ending);

/// Whether the heap was damaged while threads shared some code, and this frame of the culprit is outside it.
bool is_bystander(const Frame& frame, const Ending& ending);

/// Whether it faulted while it ran code that is in no file, as a JIT's is.
bool is_in_generated_code(const Ending& ending);

/// Whether it faulted in ctypes or cffi as C called back into them, before any Python ran.
bool is_entering_callback(const Ending& ending);

/// How many frames of C lie inside the innermost call through ctypes or cffi; nothing if Python code comes
/// first.
std::optional<std::size_t> depth_in_foreign_call(std::span<const Frame> frames);

}  // namespace crashrate
