#pragma once

#include "model/run.h"

// The one owner of "is this the same bug?". A signature says where one trial died; a bug is the signatures
// that are taken to come from one defect. docs/crashes.md gives the rules.
namespace crashrate {

/// Fills in the ending's phase, signature and bug.
void explain(Ending& ending);

/// Sets each group's `bug`. The groups must be of one case, under one build.
void group_into_bugs(std::vector<Group>& groups);

/// The id of the bug with the most trials among the groups that are the fault; empty if there are none. With
/// `for_any_build` it is one that holds for other builds too.
std::string commonest_bug(std::vector<Group> groups, bool for_any_build);

/// Whether it is that bug, or could be its work.
bool is_bug(const BugKey& key, const std::string& id);

/// Whether it is known to have gone wrong in another manner. One program's faults in one place are taken for
/// one bug, but an edit can make a new one there, as by passing a null pointer in place of a freed one.
bool differs_in_manner(const BugKey& key, const std::string& manner);

/// Whether anything links the two. Only what this calls different may be said to have changed into another.
bool may_be_same_bug(const BugKey& a, const BugKey& b);

/// The bugs that a case is known to have.
class KnownBugs {
 public:
  void add(const Ending& ending);
  [[nodiscard]] bool empty() const { return endings_.empty(); }
  [[nodiscard]] bool has(const Ending& ending) const;
  /// For an ending with no stack: whether one of them has its outcome and signal.
  [[nodiscard]] bool could_have(const Ending& ending) const;

 private:
  std::vector<Ending> endings_;  ///< Without their stacks.
};

}  // namespace crashrate
