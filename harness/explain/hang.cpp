#include "explain/hang.h"

#include "explain/frames.h"
#include "explain/owner.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

using Node = WaitGraph::Node;

bool has_python_frame(const Process& process, const Thread& thread, const Pattern& files) {
  const PythonThread* python = python_stack_of(process, thread);
  return python != nullptr && std::ranges::any_of(task_of(*python), [&](const CodePlace& frame) {
           return files.found_in(frame.file);
         });
}

bool is_in_process_pool(const Process& process, const Thread& thread) {
  static const Pattern pool(R"(/(multiprocessing/(pool|queues|connection)|futures/process)\.py$)");
  return has_python_frame(process, thread, pool);
}

/// Such a pool's results come from child processes, by way of threads that are idle.
bool has_process_pool(const Process& process) {
  return std::ranges::any_of(process.threads,
                             [&](const Thread& one) { return is_in_process_pool(process, one); });
}

/// It waits for another thread or process to get on, and holds nobody up by that.
bool only_follows(Node node) {
  const auto& [process, thread] = node;
  const PythonThread* python = python_stack_of(*process, *thread);
  const bool joins_in_python =
      python != nullptr && std::ranges::any_of(task_of(*python), [](const CodePlace& frame) {
        return is_standard_python(frame.file) &&
               (frame.function.ends_with("join") || frame.function == "_shutdown");
      });
  return joins_in_python || thread->wait.kind == WaitKind::thread || thread->wait.kind == WaitKind::child;
}

/// Among culprits, the one to show is that whose stack says most. Which of two equals was read first is
/// chance, so their names decide.
auto how_telling(Node node) {
  const auto& [process, thread] = node;
  const auto own = own_frames(thread->frames);
  const PythonThread* python = python_stack_of(*process, *thread);
  const CodePlace* line = python == nullptr ? nullptr : innermost_users_frame(*python, *process);
  const bool has_own_code = !std::ranges::all_of(own, comes_with_python);
  return std::tuple(
      waits_for_lost_thread(*process, *thread), waits_for_lock(*thread) && !waits_for_gil(*thread),
      line != nullptr && !only_follows(node), line != nullptr, is_callers_thread(*thread) && has_own_code,
      !only_follows(node), thread->running, own.empty() ? "" : own.front().function,
      line == nullptr ? "" : line->function + python->statement);
}

}  // namespace

WaitGraph::WaitGraph(const std::vector<Process>& processes) {
  for (const auto& process : processes) {
    for (const auto& thread : process.threads) nodes_.push_back({&process, &thread});
  }
  workers_ = those(nodes_, is_at_work);
  for (const Node node : nodes_) {
    auto& releasers = releasers_[node] = releasers_of(node);
    // One node may stand for several threads, and a thread can wait for a mutex of its own.
    if (node.thread->ids.size() == 1 && node.thread->lock_holder == 0) std::erase(releasers, node);
  }
}

std::vector<Node> WaitGraph::those(const std::vector<Node>& nodes, const Test& fits) {
  std::vector<Node> found;
  std::ranges::copy_if(nodes, std::back_inserter(found),
                       [&](Node node) { return fits(*node.process, *node.thread); });
  return found;
}

std::vector<Node> WaitGraph::releasers_of(Node waiter) const {
  const Process& own = *waiter.process;
  const Thread& thread = *waiter.thread;
  const auto only = [&](const Thread* one) {
    return one == nullptr ? std::vector<Node>{} : std::vector<Node>{{&own, one}};
  };
  const std::int64_t object = thread.wait.object;
  if (thread.lock_holder != 0) return only(thread_with_id(own, thread.lock_holder));
  if (waits_for_gil(thread) && gil_holder(own) != nullptr) return only(gil_holder(own));
  switch (thread.moving > 0 ? WaitKind::none : thread.wait.kind) {
    case WaitKind::thread:
      return only(thread_with_id(own, static_cast<int>(object)));
    case WaitKind::child:
      return those(nodes_, [&](const Process& other, const Thread& one) {
        return one.is_main && other.parent == own.pid && (object == 0 || object == other.pid);
      });
    case WaitKind::pipe_data:
    case WaitKind::pipe_room:
      return those(workers_, [&](const Process& other, const Thread&) {
        return contains(thread.wait.kind == WaitKind::pipe_data ? other.pipes_written : other.pipes_read,
                        object);
      });
    case WaitKind::shared_lock:
      return workers_;
    case WaitKind::none:
      break;
  }
  static const Pattern waiting(
      "pthread_(clock|timed)?join|pthread_cond_|sem_(timed|clock)?wait|::_M_futex_wait");
  const bool waits_for_news = is_stuck(thread) || (!thread.running && is_inside(thread, waiting));
  if (waits_for_news) {
    const bool has_pool = has_process_pool(own);
    return those(workers_, [&](const Process& other, const Thread&) {
      return &other == &own || (has_pool && other.parent == own.pid);
    });
  }
  if (!thread.is_main || !is_idle(thread)) return {};
  // A main thread that sleeps or polls may itself be the hang, so only what is plainly amiss takes its place.
  const bool polls_children = is_in_process_pool(own, thread);
  return those(workers_, [&](const Process& other, const Thread& one) {
    if (&other == &own) return waits_for_lock(one) && !waits_for_gil(one);
    return other.parent == own.pid && is_callers_thread(one) &&
           (one.running || is_blocked(one) || polls_children);
  });
}

std::set<Node> WaitGraph::waited_for(Node waiter) const {
  std::set<Node> reached;
  for (std::vector open{waiter}; !open.empty();) {
    const Node node = open.back();
    open.pop_back();
    for (const Node next : releasers_.at(node)) {
      if (reached.insert(next).second) open.push_back(next);
    }
  }
  return reached;
}

bool WaitGraph::is_in_knot(Node node) const {
  const auto reached = is_blocked(*node.thread) ? waited_for(node) : std::set<Node>{};
  return reached.contains(node) && std::ranges::all_of(reached, [&](Node one) {
           return is_blocked(*one.thread) && !releasers_.at(one).empty();
         });
}

std::vector<Node> WaitGraph::culprits() const {
  const auto first = std::ranges::min_element(
      nodes_, {}, [](Node node) { return std::pair(!node.process->is_root, !node.thread->is_main); });
  if (first == nodes_.end()) return {};
  auto awaited = waited_for(*first);
  awaited.insert(*first);
  auto found = those(nodes_, [&](const Process& process, const Thread& thread) {
    // Threads that wait for news from each other may be idle, unless the first process waits for them.
    const bool matters = awaited.contains({&process, &thread}) || thread.lock_holder != 0;
    if (waits_for_lost_thread(process, thread)) return matters || is_at_work(process, thread);
    return matters && is_in_knot({&process, &thread});
  });
  if (found.empty()) {
    found = those(nodes_, [&](const Process& process, const Thread& thread) {
      const Node node{&process, &thread};
      return awaited.contains(node) &&
             (releasers_.at(node).empty() || (waits_for_lock(thread) && !waits_for_gil(thread)));
    });
  }
  // Threads that poll for each other have no end to their waits.
  if (found.empty()) found.assign(awaited.begin(), awaited.end());
  std::ranges::stable_sort(found, std::greater(), how_telling);
  return found;
}

void put_first(const std::vector<Node>& culprits, std::vector<Process>& processes) {
  std::vector<std::pair<std::ptrdiff_t, std::ptrdiff_t>> places;
  places.reserve(culprits.size());
  for (const auto& [process, thread] : culprits)
    places.emplace_back(process - processes.data(), thread - process->threads.data());
  if (places.empty()) return;
  for (const auto& [process, thread] : places) processes[process].threads[thread].is_culprit = true;
  const auto to_front = [](auto& items, std::ptrdiff_t index) {
    std::rotate(items.begin(), items.begin() + index, items.begin() + index + 1);
  };
  to_front(processes, places.front().first);
  to_front(processes.front().threads, places.front().second);
}

std::vector<Process> with_culprits_first(std::vector<Process> processes) {
  std::erase_if(processes, [](const Process& process) { return process.threads.empty(); });
  put_first(WaitGraph(processes).culprits(), processes);
  return processes;
}

}  // namespace crashrate
