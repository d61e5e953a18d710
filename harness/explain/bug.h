#pragma once

#include "model/run.h"

// The one owner of "is this the same bug?". A signature says where one trial died; a bug is the signatures
// that are taken to come from one defect. docs/crashes.md gives the rules.
namespace crashrate {

/// For an ending that has its phase and signature, and is no pass.
BugKey bug_of(const Ending& ending);

enum class Likeness : std::uint8_t {
  different,  ///< Nothing links them. Only such a bug may be said to have changed into another.
  linked,     ///< Some third bug, or the one that was seen, could have caused both.
  same,       ///< It is the known bug, or could be its work.
};

/// Every answer below is made from this one.
Likeness likeness(const BugKey& seen, const BugKey& known);

inline bool may_be_same_bug(const BugKey& a, const BugKey& b) {
  return likeness(a, b) != Likeness::different || likeness(b, a) != Likeness::different;
}

/// Whether it is the bug whose id starts with the match's value. One program's faults in one place are one
/// bug, but an edit can make a new one there, as by passing a null pointer in place of a freed one. So it
/// must not have another symptom than the match.
bool is_bug(const BugKey& seen, const Match& bug);

inline bool is_bug(const BugKey& seen, const std::string& id) {
  return !id.empty() && is_bug(seen, Match{MatchKind::bug, id});
}

/// Sets each group's `bug`. The groups must be of one case, under one build.
void group_into_bugs(std::vector<Group>& groups);

/// Selects the bug with the most trials among the groups that are the fault. Its value is empty if there are
/// none. With `for_any_build` it holds for other builds too; without, it has the symptom that all share.
Match commonest_bug(std::vector<Group> groups, bool for_any_build);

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
