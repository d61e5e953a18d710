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
  // On some processors, libgomp waits through libc.
  const auto first =
      std::ranges::find_if(thread.frames, [](const Frame& frame) { return frame.function != "syscall"; });
  return first != thread.frames.end() && is_openmp(*first);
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

bool is_blocked(const Thread& thread) {
  return is_stuck(thread) || (thread.wait.kind != WaitKind::none && thread.moving == 0);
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
  if ((caller != thread.frames.end() && !comes_with_python(*caller)) ||
      waits_for_python_lock(process, thread))
    return true;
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

bool waits_for_python_lock(const Process& process, const Thread& thread) {
  static const Pattern acquiring("^(PyThread_acquire_lock|_PyMutex_Lock|_*(new_)?sem_wait)");
  const PythonThread* python = python_stack_of(process, thread);
  if (!thread.waits_for_thread || thread.moving > 0 || python == nullptr || waits_for_gil(thread))
    return false;
  const std::string& top = python->frames.front().file;
  const bool waits_for_news =
      is_standard_python(top) && (top.ends_with("/threading.py") || !is_at_work(process, thread));
  return !waits_for_news && is_inside(thread, acquiring);
}

bool is_at_work(const Process& process, const Thread& thread) {
  if (thread.wait.kind == WaitKind::pipe_room || waits_for_lock(thread) || waits_for_gil(thread)) return true;
  const bool has_own_code = !std::ranges::all_of(own_frames(thread.frames), comes_with_python);
  const bool is_busy = (thread.running || thread.moving > 0) && !is_idle(thread);
  const PythonThread* python = python_stack_of(process, thread);
  if (python != nullptr && innermost_users_frame(*python, process) != nullptr) return true;
  return is_callers_thread(thread) ? has_own_code || is_busy : has_own_code && is_busy;
}

const Thread* gil_holder(const Process& process) {
  const auto holder = std::ranges::find_if(process.threads, [&](const Thread& thread) {
    const PythonThread* python = python_stack_of(process, thread);
    return python != nullptr && python->holds_gil && !waits_for_gil(thread);
  });
  return holder == process.threads.end() ? nullptr : &*holder;
}

std::optional<GilKnot> gil_knot_in(const Process& process) {
  const Thread* keeper = gil_holder(process);
  if (keeper == nullptr || python_stack_of(process, *keeper)->moving > 0) return std::nullopt;
  if (const Thread* owner = thread_with_id(process, keeper->lock_holder);
      owner != nullptr && is_stuck(*keeper))
    return waits_for_gil(*owner) ? std::optional(GilKnot{keeper, owner}) : std::nullopt;
  const std::string code = entered_code(*keeper);
  const auto worker = std::ranges::find_if(process.threads, [&](const Thread& one) {
    // A thread that Python has started has Python's frames outermost.
    return !one.is_main && waits_for_gil(one) && code_name(relevant_frames(one.frames).back().path) == code;
  });
  return code.empty() || worker == process.threads.end() ? std::nullopt
                                                         : std::optional(GilKnot{keeper, &*worker});
}

}  // namespace crashrate
