#include "explain/mechanism.h"

#include <csignal>

namespace crashrate {
namespace {

/// Whether the thread is in glibc's or Python's allocator itself, rather than in something that it called or
/// is called by.
bool is_in_allocator(const Thread& thread) {
  static const Pattern allocator(
      "^_*(GI_+)?(libc_)?(c?free|[mc]alloc|realloc|_?int_(malloc|free|realloc)|malloc_consolidate)(\\.|_|$)");
  // Python's own takes the next free block from within the last.
  static const Pattern of_python("^(_PyObject_[MC]alloc|pymalloc_alloc)");
  if (of_python.found_in(thread.frames.front().function)) return true;
  const auto end = std::ranges::find_if_not(thread.frames, is_runtime);
  return std::any_of(thread.frames.begin(), end,
                     [](const Frame& frame) { return allocator.found_in(frame.function); });
}

/// The other threads that are at work in the code that the culprit entered.
std::vector<const Thread*> other_callers(const Ending& ending) {
  const Thread* culprit = culprit_of(ending);
  const std::string code = culprit == nullptr ? "" : entered_code(*culprit);
  std::vector<const Thread*> others;
  if (code.empty()) return others;
  for (const auto& thread : ending.processes.front().threads) {
    if (&thread != culprit && is_callers_thread(thread) && !is_idle(thread) && entered_code(thread) == code)
      others.push_back(&thread);
  }
  return others;
}

}  // namespace

bool is_near_null(const Ending& ending) {
  return ending.address && *ending.address < 64 << 10;
}

bool has_bad_free(const Ending& ending) {
  if (!ending.sanitizer.empty()) return false;
  static const Pattern refusal(
      R"(\(\): invalid pointer|double free detected in tcache|double free or corruption \((fasttop|top)\))");
  if (ending.signal == SIGABRT) return refusal.found_in(ending.message);
  // free() faults by itself only as it reads the header of a block that never was one.
  static const Pattern in_free("^_*(GI_+)?(libc_)?c?free$");
  const Thread* culprit = culprit_of(ending);
  return ending.signal == SIGSEGV && culprit != nullptr &&
         in_free.found_in(culprit->frames.front().function) && is_near_null(ending);
}

bool has_damaged_heap(const Ending& ending) {
  static const Pattern complaint(
      R"(^(free|malloc|realloc|malloc_consolidate|munmap_chunk|tcache_thread_shutdown)\(\): |)"
      R"(^double free or corruption \(|^corrupted (size vs\. prev_size|double-linked list)|^Fatal glibc error: malloc|)"
      R"(: malloc\.c:[0-9]+: (sysmalloc|_int_|__libc_|m[a-z]+map_chunk|tcache_)|)"
      R"(^Fatal Python error: _PyMem_Debug.* bad (leading|trailing) pad)");
  if (ending.outcome != Outcome::crashed || ending.stack_overflow || has_bad_free(ending) ||
      !ending.sanitizer.empty())
    return false;
  const Thread* culprit = culprit_of(ending);
  return (ending.signal == SIGABRT && complaint.found_in(ending.message)) ||
         (culprit != nullptr && is_in_allocator(*culprit) && (ending.signal == SIGABRT || !ending.was_sent));
}

bool outlives_exit(const Ending& ending) {
  const Thread* culprit = culprit_of(ending);
  return ending.outcome == Outcome::crashed && ending.phase == Phase::exit && !culprit->is_main &&
         !is_exiting(*culprit);
}

bool has_second_caller(const Ending& ending) {
  return !other_callers(ending).empty();
}

bool is_bystander(const Frame& frame, const Ending& ending) {
  if (!has_damaged_heap(ending)) return false;
  const auto others = other_callers(ending);
  const std::string code = code_name(frame.path);
  const auto is_in_it = [&](const Thread* thread) {
    return std::ranges::any_of(thread->frames, [&](const Frame& one) { return code_name(one.path) == code; });
  };
  return !others.empty() && std::ranges::none_of(others, is_in_it);
}

bool is_in_generated_code(const Ending& ending) {
  const Thread* culprit = culprit_of(ending);
  return culprit != nullptr && ending.outcome == Outcome::crashed && culprit->frames.front().path.empty() &&
         ending.address && ending.address != culprit->frames.front().offset;
}

bool is_entering_callback(const Ending& ending) {
  const Thread* culprit = culprit_of(ending);
  if (culprit == nullptr || ending.signal != SIGSEGV) return false;
  const auto& frames = culprit->frames;
  if (ending.stack_overflow && frames.size() >= deep_stack) return false;
  const auto caller = std::ranges::find_if(frames, [](const Frame& frame) {
    return runs_python_code(frame) || (!frame.path.empty() && !is_interpreter(frame));
  });
  return caller != frames.end() && !runs_python_code(*caller) && !comes_with_python(*caller) &&
         std::any_of(frames.begin(), caller, is_foreign_call) &&
         std::any_of(caller, frames.end(), runs_python_code);
}

std::optional<std::size_t> depth_in_foreign_call(std::span<const Frame> frames) {
  const auto call = std::ranges::find_if(
      frames, [](const Frame& frame) { return is_foreign_call(frame) || runs_python_code(frame); });
  if (call == frames.end() || runs_python_code(*call)) return std::nullopt;
  return own_frames({frames.begin(), call}).size();
}

}  // namespace crashrate
