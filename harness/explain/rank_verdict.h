#pragma once

#include "model/trial.h"

// From where each rank is to which of them holds up the rest. It does not matter how many machines they are
// on.
namespace crashrate {

struct RankVerdict {
  Ranks ranks;  ///< Empty if the evidence singles out none.
  std::optional<RankFault> fault;
  std::vector<RankPlace> places;  ///< The largest group first.
};

RankVerdict judge_ranks(const JobPart& job);

/// The rank whose stacks say most: the first suspect, or else one that does not wait for the others.
std::int64_t leading_rank(const RankVerdict& verdict);

/// The job as a hang, not yet identified. `processes` have their ranks.
Ending hang_by(const RankVerdict& verdict, std::vector<Process> processes);

/// Null if the ending has no places, or none with that rank.
const RankPlace* place_of_rank(std::int64_t rank, const Ending& ending);

}  // namespace crashrate
