#pragma once

#include <sys/types.h>

#include "model/snapshot.h"

namespace crashrate {

/// The ranks that a watched job has had on this machine. Nothing can be read of one that has ended.
class Roster {
 public:
  /// Notes the ranks that are alive. Returns the variables of each that is new.
  std::vector<Variables> update(pid_t job);

  [[nodiscard]] bool empty() const { return known_.empty(); }

  /// How long ago any of them last began a collective; nothing if their recorders do not say.
  [[nodiscard]] std::optional<Seconds> idle() const;

  /// Adds the ranks that the snapshot lacks. Only of the job's first process is it known how it ended.
  void complete(pid_t root, Snapshot& job) const;

 private:
  std::vector<RankProcess>
      known_;  ///< In the order in which they were first seen, and without their helpers.
};

}  // namespace crashrate
