#pragma once

#include "model/snapshot.h"

// Which of a job's processes belong to which rank. A launcher belongs to none.
namespace crashrate {

struct RankMembers {
  RankProcess main;
  std::vector<Process> stacks;  ///< Of it, its wrappers and its workers, the outermost first.
};

struct JobRanks {
  std::int64_t size = 0;
  RankSource source{};
  std::map<std::int64_t, RankMembers> members;  ///< Empty if the job has no ranks.
  std::map<int, std::int64_t> by_pid;
  bool was_restarted = false;  ///< Earlier ranks have failed.

  /// A worker may have been told nothing, and then has its parent's.
  [[nodiscard]] std::optional<std::int64_t> rank_of(const Process& process) const;
};

/// Of the last job with ranks that the snapshot has, since a launcher may restart its ranks, and a test suite
/// runs one job after another.
JobRanks ranks_in(const Snapshot& job);

}  // namespace crashrate
