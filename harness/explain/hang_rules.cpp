#include "explain/cause_rules.h"
#include "explain/frames.h"
#include "explain/hang.h"
#include "explain/owner.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

using enum CauseKind;
using Found = std::optional<Cause>;

constexpr auto each_other = "Threads wait for each other, so none can go on.";
constexpr auto order_of_locks =
    "Take locks in one order, or give each thread its own object. `show --trial` has every thread.";

bool has_hang_stack(const Facts& facts) {
  return facts.ending.outcome == Outcome::hung && facts.culprit != nullptr;
}

Found lock_copied_by_fork(const Facts& facts, const std::string& forked, const std::string& advice) {
  const Thread& culprit = *facts.culprit;
  const auto parent = std::ranges::find(facts.ending.processes, facts.process->parent, &Process::pid);
  const bool has_parent = parent != facts.ending.processes.end();
  // A lock of Python's names no holder, so the parent must have a thread that could be it.
  const bool could_be_held = has_parent && waits_for_python_lock(*facts.process, culprit) &&
                             std::ranges::any_of(parent->threads, [&](const Thread& one) {
                               return !one.is_main && is_at_work(*parent, one);
                             });
  if (culprit.lock_holder == 0 && !could_be_held) return {};
  if (culprit.lock_holder == 0 &&
      is_users_python(python_stack_of(*facts.process, culprit)->frames.front().file, *facts.process))
    return Cause{
        fork_after_threads, "A forked child waits for a lock that nothing in it can release.",
        forked + ". Unless the child took that lock itself, the fork copied a lock that one of those held.",
        "See first whether the child takes it twice. " + advice};
  return Cause{fork_after_threads,
               "A fork copied a lock that another thread held, so nothing in the child can release it.",
               fmt::format("{}, and waits for that lock{}.", forked, in_own_code(culprit)), advice};
}

Found used_across_fork(const Facts& facts) {
  static const Pattern refused(
      R"((Error|what\(\)): +(Cannot re-initialize CUDA in forked|CUDA (was )?initialized before forking))");
  const auto* advice =
      "Start child processes with multiprocessing's \"spawn\" or \"forkserver\" method, or fork before that "
      "library is first used.";
  const auto* cuda = "CUDA was used both before and after a fork, which it does not support.";
  if (refused.found_in(facts.ending.message))
    return Cause{fork_after_threads, cuda, "The child's own error says so.", advice};
  if (facts.culprit == nullptr || facts.process->threads_at_fork < 2) return {};

  const Thread& culprit = *facts.culprit;
  const std::string forked =
      fmt::format("The child was forked from a process with {} threads", facts.process->threads_at_fork);
  if (facts.ending.outcome == Outcome::hung && waits_for_lost_thread(*facts.process, culprit)) {
    if (auto cause = lock_copied_by_fork(facts, forked, advice)) return cause;
    // A child can also wait in vain for something that it made itself.
    const auto has_its_pool = [&](const Process& other) {
      return has_pool_in(other, *facts.process, culprit);
    };
    if (std::ranges::none_of(std::span(facts.ending.processes).subspan(1), has_its_pool)) return {};
    return Cause{
        fork_after_threads,
        fmt::format("{} was used before a fork, and its threads do not exist in the child.",
                    is_in_openmp(culprit) ? "OpenMP" : "A thread pool"),
        fmt::format("{}, and waits{} with no thread that could wake it.", forked, in_own_code(culprit)),
        advice};
  }
  return {};
}

Found gil_kept_while_waiting(const Facts& facts) {
  const auto knot = has_hang_stack(facts) ? gil_knot_in(*facts.process) : std::nullopt;
  if (!knot) return {};
  const auto& [keeper, waiter] = *knot;
  return Cause{deadlock, "A thread keeps the GIL while it waits for another, which needs the GIL to go on.",
               fmt::format("Thread {} keeps it{}, and thread {}, which {}, waits{} for the GIL.",
                           keeper->ids.front(), in_own_code(*keeper), waiter->ids.front(),
                           keeper->lock_holder == 0 ? "is a worker of the same library"
                                                    : "holds the lock that it wants",
                           in_own_code(*waiter)),
               "The code that waits must release the GIL first. Until it does, keep that library's work on "
               "one thread."};
}

Found locks_in_a_knot(const Facts& facts) {
  if (facts.ending.outcome != Outcome::hung || facts.culprit == nullptr || !is_stuck(*facts.culprit))
    return {};
  const Process& process = *facts.process;
  const Thread& culprit = *facts.culprit;
  const Thread* holder = thread_with_id(process, culprit.lock_holder);
  const std::string waiting =
      fmt::format("Thread {} waits{} for a lock", culprit.ids.front(), in_own_code(culprit));
  if (holder == &culprit && culprit.ids.size() == 1)
    return Cause{deadlock, "A thread waits for a lock that it holds itself.",
                 waiting + " that it has already taken.",
                 "Look in its stack for a callback or a signal handler that enters the same code again."};
  if (is_in_lock_cycle(process, culprit))
    return Cause{deadlock, each_other,
                 fmt::format("{} that thread {} holds, which in turn waits{} for a lock of that cycle.",
                             waiting, culprit.lock_holder, in_own_code(*holder)),
                 order_of_locks};

  // A thread that sleeps, reads or computes may yet release the others, unless it is an idle one of a pool.
  const auto cannot_help = [&](const Thread& one) {
    return is_stuck(one) || (&one != holder && is_idle(one) && !is_callers_thread(one));
  };
  if (!std::ranges::all_of(process.threads, cannot_help) ||
      std::ranges::all_of(process.threads, waits_for_gil))
    return {};
  if (holder != nullptr && waits_for_gil(*holder))
    return Cause{deadlock, each_other,
                 fmt::format("{} that thread {} holds, which waits{} for the GIL.", waiting,
                             culprit.lock_holder, in_own_code(*holder)),
                 order_of_locks};
  if (waits_for_lock(culprit) && !waits_for_gil(culprit))
    return Cause{deadlock, "A thread waits for a lock that no thread can release.",
                 waiting + ", and every other thread is blocked too.", order_of_locks};
  return {};
}

Found processes_in_a_knot(const Facts& facts) {
  if (!has_hang_stack(facts)) return {};
  const WaitGraph graph(facts.ending.processes);
  const WaitGraph::Node culprit{facts.process, facts.culprit};
  if (!graph.is_in_knot(culprit)) return {};
  const auto knot = graph.waited_for(culprit);
  const auto waiting = [&](WaitKind kind) {
    return std::ranges::find(knot, kind, [](WaitGraph::Node node) { return node.thread->wait.kind; });
  };
  const auto writer = waiting(WaitKind::pipe_room);
  const auto reader = waiting(WaitKind::pipe_data);
  const auto* what = "Processes wait for each other, so none can go on.";
  if (writer != knot.end())
    return Cause{
        deadlock, what,
        fmt::format(
            "Process {} writes to a pipe that is full, and whoever could read it waits for that process.",
            writer->process->pid),
        "Read the pipe or the queue before you wait for its writer to end. With subprocess, use "
        "communicate()."};
  if (reader != knot.end())
    return Cause{deadlock, what,
                 fmt::format("Process {} reads a pipe that is empty, and whoever could write to it or close "
                             "it waits for that process.",
                             reader->process->pid),
                 "Flush what you write, and close each end of the pipe that a process does not use."};
  // Threads that only wait for events may be a service's, which a signal is to end.
  const auto wants_lock = [](WaitGraph::Node node) {
    return waits_for_python_lock(*node.process, *node.thread);
  };
  if (!facts.process->has_handlers && std::ranges::any_of(knot, wants_lock) &&
      std::ranges::all_of(knot, [&](WaitGraph::Node node) { return node.process == facts.process; }) &&
      std::ranges::all_of(facts.process->threads, is_stuck) &&
      python_stack_of(*facts.process, *facts.culprit) != nullptr)
    return Cause{
        deadlock, each_other,
        "Every thread is blocked, with no time limit, in a wait that only another of them could end.",
        order_of_locks};
  return {};
}

Found nobody_is_left(const Facts& facts) {
  static const Pattern for_results(R"(/(queue|concurrent/futures/_base|multiprocessing/pool)\.py$)");
  if (!has_hang_stack(facts) || !is_stuck(*facts.culprit) || facts.process->has_handlers) return {};
  const Process& process = *facts.process;
  const PythonThread* python = python_stack_of(process, *facts.culprit);
  if (python == nullptr || facts.culprit->ids.size() > 1 ||
      !WaitGraph(facts.ending.processes).waited_for({&process, facts.culprit}).empty())
    return {};
  // A thread that sleeps or polls may yet get work from outside.
  const auto is_done = [](const Process& one) {
    return std::ranges::all_of(one.threads, [](const Thread& thread) {
      return is_blocked(thread) || (is_idle(thread) && !is_callers_thread(thread));
    });
  };
  if (!std::ranges::all_of(facts.ending.processes, is_done)) return {};
  if (waits_for_python_lock(process, *facts.culprit) && facts.culprit->wait.kind == WaitKind::none)
    return Cause{deadlock, "A thread waits for a lock that no thread can release.",
                 "No other thread is at work, so it holds that lock itself, or the holder has ended.",
                 "Look in its stack for a call that has taken the lock already, and elsewhere for a path "
                 "that does not release it."};
  const auto task = task_of(*python);
  const auto library = std::ranges::subrange(
      task.begin(), std::ranges::find_if_not(task, is_standard_python, &CodePlace::file));
  if (std::ranges::none_of(library, [](const CodePlace& frame) { return for_results.found_in(frame.file); }))
    return {};
  return Cause{endless_wait, "It waits for a result that nothing is working on.",
               "It is in a queue's or a future's wait, with no time limit, and every other thread is idle.",
               "Look for a worker that ended early, an item that was never put, or a missing task_done()."};
}

}  // namespace

std::span<const CauseRule> hang_rules() {
  static constexpr std::array rules{used_across_fork, gil_kept_while_waiting, locks_in_a_knot,
                                    processes_in_a_knot, nobody_is_left};
  return rules;
}

}  // namespace crashrate
