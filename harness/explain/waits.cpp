#include "explain/waits.h"

#include "explain/frames.h"
#include "explain/owner.h"

namespace crashrate {

const Thread* thread_with_id(const Snapshot& process, int id) {
  const auto found = std::ranges::find_if(
      process.threads, [&](const Thread& one) { return std::ranges::count(one.ids, id) > 0; });
  return found == process.threads.end() ? nullptr : &*found;
}

bool is_joining(const Thread& thread) {
  static const Pattern joining("pthread_(clock|timed)?join|^std::thread::join");
  return is_inside(thread, joining);
}

bool is_stuck(const Thread& thread) {
  // A thread that wants the GIL wakes every few milliseconds, only to ask for it again.
  return waits_for_gil(thread) || (thread.waits_for_thread && thread.moving == 0);
}

bool is_in_lock_cycle(const Snapshot& process, const Thread& thread) {
  const Thread* holder = &thread;
  for (std::size_t steps = 0; steps < process.threads.size(); ++steps) {
    if (!holder->waits_for_thread || holder->moving > 0 || holder->lock_holder == 0) return false;
    holder = thread_with_id(process, holder->lock_holder);
    if (holder == nullptr || holder == &thread) return holder != nullptr;
  }
  return false;
}

bool waits_for_lost_thread(const Snapshot& process, const Thread& thread) {
  if (process.threads_at_fork < 2 || !thread.waits_for_thread || thread.moving > 0) return false;
  if (thread.lock_holder != 0) return thread_with_id(process, thread.lock_holder) == nullptr;
  // Threads that it has started since may be what it waits for.
  static const Pattern openmp("^libgomp");
  const auto is_in_openmp = [](const Thread& one) {
    return !one.frames.empty() && openmp.found_in(module_of(one.frames.front()));
  };
  if (is_in_openmp(thread))
    return std::ranges::count_if(process.threads, is_in_openmp) == 1 &&
           std::ranges::all_of(process.threads,
                               [&](const Thread& other) { return &other == &thread || is_idle(other); });
  if (process.threads.size() > 1 || thread.ids.size() > 1 || waits_for_lock(thread)) return false;

  const auto caller = std::ranges::find_if_not(thread.frames, is_runtime);
  if (caller != thread.frames.end() && !comes_with_python(*caller)) return true;
  static const Pattern pool(R"(/concurrent/futures/_base\.py|/multiprocessing/pool\.py)");
  const PythonThread* python = python_stack_of(process, thread);
  const auto top = python == nullptr
                       ? std::span<const std::string>{}
                       : std::span(python->frames).first(std::min<std::size_t>(python->frames.size(), 3));
  return std::ranges::any_of(top, [](const std::string& frame) { return pool.found_in(frame); });
}

bool runs_users_task(const Snapshot& process, const Thread& thread) {
  static const Pattern worker(
      R"(^(run|_process_worker) \(.*/concurrent/futures/|^worker \(.*/multiprocessing/pool\.py)");
  const PythonThread* python = python_stack_of(process, thread);
  if (python == nullptr) return false;
  const auto pool =
      std::ranges::find_if(python->frames, [](const std::string& frame) { return worker.found_in(frame); });
  return pool != python->frames.end() &&
         std::any_of(python->frames.begin(), pool, [&](const std::string& frame) {
           return is_users_python(parse_place(frame).file, process);
         });
}

bool waits_in_users_python(const Snapshot& process, const Thread& thread) {
  const PythonThread* python = python_stack_of(process, thread);
  return thread.waits_for_thread && thread.moving == 0 && python != nullptr &&
         own_frames(thread.frames).empty() &&
         is_users_python(parse_place(python->frames.front()).file, process);
}

}  // namespace crashrate
