#include "explain/hang.h"

#include "explain/frames.h"

namespace crashrate {
namespace {

/// How many frames of `first` lie within the outer part that the two stacks share.
template <typename Frames, typename Same>
int frames_that_moved(const Frames& first, const Frames& later, Same same) {
  const auto differing =
      std::mismatch(first.rbegin(), first.rend(), later.rbegin(), later.rend(), same).first;
  // A stack that could not be unwound shares nothing, and says nothing.
  return differing == first.rbegin() ? 0 : static_cast<int>(first.rend() - differing);
}

/// The likelier that it is what the others wait for, the higher.
int suspicion_of(const Thread& thread) {
  const bool has_own_code = !own_frames(thread.frames).empty();
  if (waits_for_lock(thread)) return has_own_code ? 5 : 3;
  if ((thread.running || thread.moving > 0) && is_callers_thread(thread)) return 4;
  if (thread.running && has_own_code) return 2;
  return is_callers_thread(thread) && has_own_code ? 1 : 0;
}

}  // namespace

void note_movement(Snapshot& first, const Snapshot& later) {
  const auto same_function = [](const Frame& a, const Frame& b) {
    return a.path == b.path && a.function == b.function && (!a.function.empty() || a.offset == b.offset);
  };
  for (auto& thread : first.threads) {
    for (const auto& again : later.threads) {
      if (std::ranges::count(again.ids, thread.ids.front()) > 0)
        thread.moving =
            std::max(thread.moving, frames_that_moved(thread.frames, again.frames, same_function));
    }
  }
  const auto same_but_for_line = [](std::string_view a, std::string_view b) {
    return a.substr(0, a.rfind(':')) == b.substr(0, b.rfind(':'));
  };
  for (auto& thread : first.python) {
    for (const auto& again : later.python) {
      if (again.id == thread.id && again.name == thread.name)
        thread.moving =
            std::max(thread.moving, frames_that_moved(thread.frames, again.frames, same_but_for_line));
    }
  }
}

std::vector<Snapshot> blame_process(std::vector<Snapshot> processes) {
  static const Pattern waiting("^_*(GI___)?(wait4|wait3|waitpid|waitid|sigsuspend)$");
  std::erase_if(processes, [](const Snapshot& process) { return process.threads.empty(); });
  std::ranges::stable_partition(processes, [](const Snapshot& process) {
    return std::ranges::none_of(process.threads.front().frames,
                                [](const Frame& frame) { return waiting.found_in(frame.function); });
  });
  if (!processes.empty()) processes.front().threads.front().is_culprit = true;
  return processes;
}

void blame_thread(Snapshot& process) {
  static const Pattern waiting_for_threads(
      "pthread_(clock|timed)?join|pthread_cond_|sem_(timed|clock)?wait|::_M_futex_wait");
  auto& threads = process.threads;
  if (threads.size() < 2 || !is_idle(threads.front()) ||
      !passes_through(threads.front(), waiting_for_threads))
    return;
  // Which of two equals comes first in the list is chance, so the name decides.
  const auto rank = [](const Thread& thread) {
    const auto own = own_frames(thread.frames);
    return std::pair(suspicion_of(thread), own.empty() ? "" : own.front().function);
  };
  const auto stuck = std::ranges::max_element(threads.begin() + 1, threads.end(), {}, rank);
  if (suspicion_of(*stuck) == 0) return;
  std::swap(threads.front().is_culprit, stuck->is_culprit);
  std::rotate(threads.begin(), stuck, stuck + 1);
}

}  // namespace crashrate
