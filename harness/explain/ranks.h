#pragma once

#include <span>

#include "model/trial.h"

// Which ranks of a job went wrong, and which only suffered from it. Nothing here knows where its data is
// from.
namespace crashrate {

/// "rank 3", or "ranks 0 and 2 to 63". They must be sorted.
std::string ranks_text(const Ranks& ranks, std::size_t most_parts = 8);

// These three take an operation as a log, torch's flight recorder or a stack names it.

/// Whether its sizes differ from rank to rank by design.
bool may_be_uneven(std::string_view operation);
/// Whether a rank can finish its part before the others have begun.
bool has_root(std::string_view operation);
/// Whether it may be a send or a receive, which pipeline stages make in orders of their own.
bool is_between_two(std::string_view operation);

/// What an error says of the process that has it. Only the first shows that the process itself went wrong.
/// The others are in the order of how much they tell.
enum class Symptom : std::uint8_t {
  own,
  mismatch,   ///< Ranks made different calls. Any of them may be the one that notices.
  timeout,    ///< It waited in vain for others.
  lost_peer,  ///< Its connection broke, or its call to the others failed in another way.
  stopped,    ///< It was told to end.
  relayed,    ///< It says only that some other process failed.
};

/// `error` is the line of an exception or an abort, and `stack` the Python that raised it, innermost first.
Symptom symptom_in(std::string_view error, std::span<const CodePlace> stack);

/// Where a rank stands in one group's collectives.
struct RankState {
  std::int64_t rank = 0;     ///< In the whole job.
  std::string group;         ///< The same for all its members. Empty if it is not known.
  bool is_everyone = false;  ///< The group is that of all ranks.
  std::optional<Collective> waits_in;
  std::optional<std::int64_t> last_started;  ///< For a rank that does not wait: the number of a collective.
  CodePlace place;                           ///< Where it waits, in the user's code.
};

struct OddRanks {
  Ranks ranks;  ///< Empty for a mismatch in which no side is the larger.
  RankFault fault;
};

/// Nothing if all agree, or too little is known. `heard` has the ranks that would be among the states if they
/// were waiting too.
std::optional<OddRanks> find_odd_ranks(std::span<const RankState> states, const Ranks& heard);

}  // namespace crashrate
