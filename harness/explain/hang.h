#pragma once

#include <functional>
#include <set>

#include "model/stack.h"

namespace crashrate {

/// Who waits for whom, among all the threads of a job that has stalled. The processes must outlive it.
class WaitGraph {
 public:
  struct Node {
    const Process* process;
    const Thread* thread;

    auto operator<=>(const Node&) const = default;
  };

  explicit WaitGraph(const std::vector<Process>& processes);

  /// The threads that could end its wait.
  [[nodiscard]] const std::vector<Node>& releasers(Node waiter) const { return releasers_.at(waiter); }

  /// The threads that could end its wait, and those that they wait for in turn.
  [[nodiscard]] std::set<Node> waited_for(Node waiter) const;

  /// Whether it waits for itself through others, all of which are blocked with no time limit.
  [[nodiscard]] bool is_in_knot(Node node) const;

  /// The threads that the hang comes down to, the most telling first: those that nothing can ever wake, or
  /// else those at the end of the first process's waits.
  [[nodiscard]] std::vector<Node> culprits() const;

 private:
  using Test = std::function<bool(const Process&, const Thread&)>;

  [[nodiscard]] std::vector<Node> releasers_of(Node waiter) const;
  static std::vector<Node> those(const std::vector<Node>& nodes, const Test& fits);

  std::vector<Node> nodes_;
  std::vector<Node> workers_;  ///< Those that are at work.
  std::map<Node, std::vector<Node>> releasers_;
};

/// Marks the culprits, and puts the first of them, and its process, in front.
void put_first(const std::vector<WaitGraph::Node>& culprits, std::vector<Process>& processes);
/// The same for those of the graph.
std::vector<Process> with_culprits_first(std::vector<Process> processes);

}  // namespace crashrate
