#include "explain/waits.h"

#include "explain/frames.h"
#include "explain/owner.h"

namespace crashrate {
namespace {

bool is_openmp(const Frame& frame) {
  return module_of(frame).starts_with("libgomp");
}

/// The module of Python's own pools that the innermost frames of the thread are in; empty if there is none.
std::string python_pool_in(const Process& process, const Thread& thread, std::size_t depth = SIZE_MAX) {
  static const Pattern pool(R"(/(concurrent/futures/|multiprocessing/pool\.py))");
  const PythonThread* python = python_stack_of(process, thread);
  if (python == nullptr) return "";
  for (const auto& frame : std::span(python->frames).first(std::min(depth, python->frames.size()))) {
    if (pool.found_in(frame.file)) return pool.extract(frame.file);
  }
  return "";
}

}  // namespace

bool is_in_openmp(const Thread& thread) {
  return !thread.frames.empty() && is_openmp(thread.frames.front());
}

const Thread* thread_with_id(const Process& process, int id) {
  const auto found =
      std::ranges::find_if(process.threads, [&](const Thread& one) { return contains(one.ids, id); });
  return found == process.threads.end() ? nullptr : &*found;
}

bool is_joining(const Thread& thread) {
  static const Pattern joining("pthread_(clock|timed)?join|^std::thread::join");
  return is_inside(thread, joining);
}

bool runs_python_callback(const Thread& main) {
  static const Pattern calling("^(atexit_call|_PyAtExit_Call|call_py_exitfuncs)");
  // A stripped Python has none of those names, but it never sleeps of its own accord as it exits.
  static const Pattern sleeping("nanosleep|select");
  const auto& frames = main.frames;
  return std::ranges::any_of(frames, runs_python_code) || passes_through(main, calling) ||
         (frames.size() > 1 && sleeping.found_in(frames[0].function) && is_interpreter(frames[1]));
}

bool is_stuck(const Thread& thread) {
  // A thread that wants the GIL wakes every few milliseconds, only to ask for it again.
  return waits_for_gil(thread) || (thread.waits_for_thread && thread.moving == 0);
}

bool is_in_lock_cycle(const Process& process, const Thread& thread) {
  const Thread* holder = &thread;
  for (std::size_t steps = 0; steps < process.threads.size(); ++steps) {
    if (!holder->waits_for_thread || holder->moving > 0 || holder->lock_holder == 0) return false;
    holder = thread_with_id(process, holder->lock_holder);
    if (holder == nullptr || holder == &thread) return holder != nullptr;
  }
  return false;
}

bool waits_for_lost_thread(const Process& process, const Thread& thread) {
  if (process.threads_at_fork < 2 || !thread.waits_for_thread || thread.moving > 0) return false;
  if (thread.lock_holder != 0)
    return !thread.holder_has_ended && thread_with_id(process, thread.lock_holder) == nullptr;
  // Threads that it has started since may be what it waits for.
  if (is_in_openmp(thread))
    return std::ranges::count_if(process.threads, is_in_openmp) == 1 &&
           std::ranges::all_of(process.threads,
                               [&](const Thread& other) { return &other == &thread || is_idle(other); });
  if (process.threads.size() > 1 || thread.ids.size() > 1 || waits_for_lock(thread)) return false;

  const auto caller = std::ranges::find_if_not(thread.frames, is_runtime);
  if (caller != thread.frames.end() && !comes_with_python(*caller)) return true;
  return !python_pool_in(process, thread, 3).empty();
}

bool has_pool_in(const Process& parent, const Process& child, const Thread& waiter) {
  const std::string code = entered_code(waiter);
  const std::string python_pool = python_pool_in(child, waiter, 3);
  return std::ranges::any_of(parent.threads, [&](const Thread& one) {
    if (one.is_main) return false;
    if (is_in_openmp(waiter)) return std::ranges::any_of(one.frames, is_openmp);
    if (!python_pool.empty()) return python_pool_in(parent, one) == python_pool;
    return (one.waits_for_thread || one.running) && entered_code(one) == code;
  });
}

bool runs_users_task(const Process& process, const Thread& thread) {
  const auto is_worker = [](const CodePlace& frame) {
    if (frame.function == "worker") return frame.file.ends_with("/multiprocessing/pool.py");
    return (frame.function == "run" || frame.function == "_process_worker") &&
           contains(frame.file, "/concurrent/futures/");
  };
  const PythonThread* python = python_stack_of(process, thread);
  if (python == nullptr) return false;
  const auto pool = std::ranges::find_if(python->frames, is_worker);
  return pool != python->frames.end() &&
         std::any_of(python->frames.begin(), pool,
                     [&](const CodePlace& frame) { return is_users_python(frame.file, process); });
}

bool waits_in_users_python(const Process& process, const Thread& thread) {
  const PythonThread* python = python_stack_of(process, thread);
  return thread.waits_for_thread && thread.moving == 0 && python != nullptr &&
         own_frames(thread.frames).empty() && is_users_python(python->frames.front().file, process);
}

}  // namespace crashrate
