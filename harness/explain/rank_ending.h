#pragma once

#include "explain/rank_verdict.h"
#include "model/snapshot.h"

// The first failure of a job with ranks. What the others then did is a consequence.
namespace crashrate {

/// Where each rank of the snapshot is. It has none if the job has no ranks.
JobPart part_of(const Snapshot& job);

/// `whole` is how the job ended, taken as any tree of processes. That stays its outcome, and all else becomes
/// that of the rank that went wrong first.
Ending ending_among_ranks(const Snapshot& job, Ending whole);

/// The same, for a verdict on more ranks than the ending knew of.
Ending ending_by_verdict(const RankVerdict& verdict, const Ending& whole);

}  // namespace crashrate
