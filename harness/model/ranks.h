#pragma once

#include "base/time.h"
#include "model/stack.h"

// What is known of the ranks of a job.
namespace crashrate {

using Ranks = std::vector<std::int64_t>;

/// Anything larger is taken for damage.
inline constexpr std::int64_t most_ranks = 1 << 20;

/// One kind of call in torch's flight recorder.
struct RecordedCall {
  Identifier operation;  ///< Such as all_reduce.
  Identifier sizes;      ///< What all ranks must pass alike. Empty where they may differ.
  CodePlace place;       ///< In the user's code, if any of that was on the stack.

  bool operator==(const RecordedCall&) const = default;
};

/// A rank's calls in one process group, around the first that has not ended.
struct GroupRecord {
  Identifier name;           ///< The same for all its members.
  bool is_everyone = false;  ///< The group is that of all ranks.
  bool is_pairs = false;     ///< These are its sends and receives, which each rank counts for itself.
  std::vector<std::int64_t> numbers;  ///< Rising, perhaps with gaps.
  std::vector<std::size_t> calls;     ///< For each number, in FlightRecord::calls.
  std::size_t ended = 0;              ///< How many of them have ended.
};

struct FlightRecord {
  std::vector<RecordedCall> calls;
  std::vector<GroupRecord> groups;
  std::optional<Seconds> idle;  ///< Since its last call, by its own clock. Nothing for a dump.
  Seconds usual_gap{};          ///< The longest between two of its calls, but for one.
};

NAMED_ENUM(Activity,
           unseen,   ///< Nothing is known of the rank.
           unknown,  ///< Only that it has no collective open.
           stopped,  ///< It was told to end, so where it stood means nothing.
           ended,
           gave_up,  ///< It ended because it had waited for others in vain.
           communicates, waits_for_gpu, reads_pipe, waits_for_lock, sleeps, blocked, computes,
           moves  ///< It gets through its collectives.
)

/// Where a rank is. What is not known is empty.
struct Stand {
  Activity activity{};
  Identifier waiting_in;  ///< A collective, or else the function that the user's code has called.
  CodePlace place;        ///< The user's line: of that collective, if it is recorded.

  bool operator==(const Stand&) const = default;
};

/// All that other ranks are compared with.
struct RankRecord {
  std::int64_t rank = 0;
  Stand stand;
  std::optional<FlightRecord> flight;
  bool was_stopped = false;  ///< By then it may have been reporting that it had waited in vain.
};

struct RankPlace {
  Ranks ranks;
  Stand stand;
};

/// A call that all the ranks of a group must make together. What is not known is empty, or 0.
struct Collective {
  std::int64_t number = 0;  ///< Its place among those of its group.
  Identifier operation;
  Identifier sizes;
};

NAMED_ENUM(RankMistake,
           absent,    ///< They never started the collective.
           silent,    ///< They alone say nothing of it.
           mismatch,  ///< They made another call in its place...
           skipped,   ///< ...which is the one that follows it...
           extra,     ///< ...or one that the others never make.
           left       ///< They ended, or left their group, without it.
)

NAMED_ENUM(RankEvidence, log, recorder, stacks)

/// How the ranks of an ending differ from the others of their group.
struct RankFault {
  RankMistake mistake{};
  Ranks others;
  Collective usual;  ///< What the others waited in...
  CodePlace place;   ///< ...and where, in the user's code.
  Collective odd;    ///< For a call that differs.
  CodePlace odd_place;
  RankEvidence evidence{};
};

/// Whether the ranks are only late, as far as anything shows.
inline bool is_stall(const RankFault& fault) {
  return fault.mistake == RankMistake::absent || fault.mistake == RankMistake::silent;
}

/// Who has told a process its rank, from the least to the most sure. A task of Slurm may only launch ranks.
NAMED_ENUM(RankSource, slurm, local, launcher, torch)

struct Membership {
  /// torch forgets a process's rank as that leaves its group.
  static constexpr std::int64_t forgotten = -1;

  std::int64_t rank = 0;
  std::int64_t size = 0;  ///< Of the job; 0 if that is not known.
  RankSource source{};

  bool operator==(const Membership&) const = default;
};

/// The ranks that one machine, or one folder of dumps, has of a job.
struct JobPart {
  std::int64_t size = 0;
  RankSource source{};
  std::vector<RankRecord> ranks;  ///< Sorted.
};

}  // namespace crashrate
