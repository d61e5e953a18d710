#include "explain/movement.h"

#include "explain/frames.h"
#include "explain/hang.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

/// Python's frames, if it has any: under them, a library may spin through several functions as it waits.
Strings place_of_work(const Process& process, const Thread& thread) {
  Strings place;
  const auto own = own_frames(thread.frames);
  if (const PythonThread* python = python_stack_of(process, thread)) {
    const bool is_in_call = !thread.running || !own.empty();
    for (const auto& frame : python->frames) place.push_back(to_string(frame));
    if (!is_in_call) place.front() = python->frames.front().function;
  } else {
    for (const auto& frame : own) place.push_back(frame.function.empty() ? frame.path : frame.function);
    place.erase(std::unique(place.begin(), place.end()), place.end());
  }
  return place;
}

}  // namespace

bool has_moved(const std::vector<Process>& first, const std::vector<Process>& later) {
  const auto culprits = WaitGraph(first).culprits();
  if (culprits.empty()) return false;
  const auto [process, thread] = culprits.front();
  const Strings place = place_of_work(*process, *thread);
  return std::ranges::any_of(later, [&, pid = process->pid, id = thread->ids.front()](const Process& again) {
    const Thread* same = thread_with_id(again, id);
    return again.pid == pid && (same == nullptr || place_of_work(again, *same) != place);
  });
}

bool is_busy(const std::vector<Process>& processes) {
  const auto culprits = WaitGraph(processes).culprits();
  return !culprits.empty() && culprits.front().thread->running;
}

}  // namespace crashrate
