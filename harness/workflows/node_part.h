#pragma once

#include "model/sighting.h"
#include "model/stored_fields.h"

namespace crashrate {

/// What one `watch` has seen of a job that may have more nodes. It is small, so that thousands can be joined.
struct NodePart {
  Identifier job;  ///< Empty if the job has no ranks, or nothing that names it.
  std::string node;
  std::string all_nodes;  ///< In Slurm's short form, where it is known.
  JobPart ranks;
  Outcome outcome = Outcome::passed;
  Ranks failed;    ///< Those with a failure of their own...
  Identifier bug;  ///< ...and what that was.
  /// When it ran, by its node's clock, if an earlier job may have had the same name.
  Seconds began{};
  std::optional<Seconds> ended;
};
STORED_FIELDS(RankRecord, rank, stand, flight, was_stopped)
STORED_FIELDS(JobPart, size, source, ranks)
STORED_FIELDS(NodePart, job, node, all_nodes, ranks, outcome, failed, bug, began, ended)

/// `job_name` is the user's for the job; if that is empty, its launcher's is taken.
NodePart part_seen(const Sighting& seen, const Ending& ending, std::string job_name);

/// The names in a list such as "gpu[01-03,7],login".
Strings nodes_in(std::string_view list);

}  // namespace crashrate
