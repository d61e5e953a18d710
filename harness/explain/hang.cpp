
#include "explain/frames.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

/// The likelier that it is what the others wait for, the higher.
int suspicion_of(const Process& process, const Thread& thread) {
  const bool has_own_code = !std::ranges::all_of(own_frames(thread.frames), comes_with_python);
  if (waits_for_lost_thread(process, thread)) return 8;
  if (is_in_lock_cycle(process, thread)) return 7;
  if (waits_for_lock(thread) && !waits_for_gil(thread)) return has_own_code ? 6 : 3;
  if ((thread.running || thread.moving > 0) && is_callers_thread(thread) && !is_idle(thread)) return 5;
  if (waits_in_users_python(process, thread) || runs_users_task(process, thread)) return 4;
  if (thread.running && has_own_code) return 2;
  return is_callers_thread(thread) && has_own_code ? 1 : 0;
}

/// The least suspicion for which another thread of its process, or of another, takes the blame from this one.
std::pair<int, int> bar_for_others(const Process& process, const Thread& main) {
  static const Pattern waiting_for_threads(
      "pthread_(clock|timed)?join|pthread_cond_|sem_(timed|clock)?wait|::_M_futex_wait");
  const int own = suspicion_of(process, main);
  if (waits_for_gil(main)) return {1, 7};
  if (own > 2 || (!is_idle(main) && !main.waits_for_thread))
    return {std::max(own + 1, 7), std::max(own + 1, 7)};
  // One that sleeps or polls may be waiting for a worker, or may itself be the hang.
  return main.waits_for_thread || passes_through(main, waiting_for_threads) ? std::pair(1, 4)
                                                                            : std::pair(6, 5);
}

}  // namespace

std::vector<Process> blame_process(std::vector<Process> processes) {
  static const Pattern waiting("^_*(GI___)?(wait4|wait3|waitpid|waitid|sigsuspend)$");
  std::erase_if(processes, [](const Process& process) { return process.threads.empty(); });
  std::ranges::stable_partition(processes, [](const Process& process) {
    return std::ranges::none_of(process.threads.front().frames,
                                [](const Frame& frame) { return waiting.found_in(frame.function); });
  });
  if (!processes.empty()) processes.front().threads.front().is_culprit = true;
  return processes;
}

void blame_stuck_thread(std::vector<Process>& processes) {
  if (processes.empty()) return;
  Thread& main = processes.front().threads.front();
  const auto [bar_within, bar_beyond] = bar_for_others(processes.front(), main);
  // Which of two equals comes first in the list is chance, so the name decides.
  std::pair<int, Identifier> worst;
  auto guilty = processes.begin();
  auto stuck = guilty->threads.begin();
  for (auto process = processes.begin(); process != processes.end(); ++process) {
    for (auto thread = process->threads.begin(); thread != process->threads.end(); ++thread) {
      const auto own = own_frames(thread->frames);
      const std::pair rank(suspicion_of(*process, *thread), own.empty() ? "" : own.front().function);
      const int bar = process == processes.begin() ? bar_within : bar_beyond;
      if (&*thread != &main && rank.first >= bar && rank > worst)
        std::tie(worst, guilty, stuck) = std::tie(rank, process, thread);
    }
  }
  std::swap(main.is_culprit, stuck->is_culprit);
  std::rotate(guilty->threads.begin(), stuck, stuck + 1);
  std::rotate(processes.begin(), guilty, guilty + 1);
}

}  // namespace crashrate
