#include "explain/movement.h"

#include "explain/frames.h"
#include "explain/hang.h"
#include "explain/rank_processes.h"
#include "explain/rank_stand.h"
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

bool has_culprit_moved(const std::vector<Process>& first, const std::vector<Process>& later) {
  const auto culprits = WaitGraph(first).culprits();
  if (culprits.empty()) return false;
  const auto [process, thread] = culprits.front();
  const Strings place = place_of_work(*process, *thread);
  return std::ranges::any_of(later, [&, pid = process->pid, id = thread->ids.front()](const Process& again) {
    const Thread* same = thread_with_id(again, id);
    return again.pid == pid && (same == nullptr || place_of_work(again, *same) != place);
  });
}

/// A library that waits for other ranks polls in many functions.
bool has_rank_moved(const std::vector<Process>& first, std::vector<Process> later) {
  const Stand stand = stand_of(first, {});
  if (!is_waiting(stand)) return stand.activity == Activity::moves || has_culprit_moved(first, later);
  std::erase_if(later, [&](const Process& one) { return !contains(first, one.pid, &Process::pid); });
  return stand_of(later, {}) != stand;
}

}  // namespace

bool has_moved(const Snapshot& job, const std::vector<Process>& later) {
  const JobRanks ranks = ranks_in(job);
  const auto has_stacks = [](const auto& rank) { return !rank.second.stacks.empty(); };
  if (std::ranges::none_of(ranks.members, has_stacks)) return has_culprit_moved(job.alive, later);
  return std::ranges::any_of(ranks.members,
                             [&](const auto& rank) { return has_rank_moved(rank.second.stacks, later); });
}

bool is_busy(const std::vector<Process>& processes) {
  const auto culprits = WaitGraph(processes).culprits();
  return !culprits.empty() && culprits.front().thread->running;
}

}  // namespace crashrate
