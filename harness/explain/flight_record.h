#pragma once

#include <functional>
#include <span>

#include "model/ranks.h"

// Takes what matters from torch's flight recorder, whether that is read from memory or from a dump.
namespace crashrate {

/// How many calls of a group are kept on each side of the first that has not ended.
inline constexpr std::int64_t kept_calls = 64;

struct TensorSize {
  std::uint64_t elements = 1;
  std::string type;
};

/// The parts of an entry that are costly to read.
struct FlightDetail {
  std::vector<TensorSize> inputs;
  std::vector<CodePlace> stack;  ///< Innermost first.
};

struct FlightEntry {
  std::int64_t id = 0;  ///< Rises with each entry.
  std::string name;     ///< Such as "nccl:all_reduce".
  std::string group;
  std::string description;  ///< Of the group.
  std::int64_t number = 0;
  bool is_between_two = false;
  bool has_ended = false;
  Seconds made{};
};

/// `detail_of` takes an index in `entries`. `now` is by the clock of their times.
FlightRecord condense(const std::vector<FlightEntry>& entries,
                      const std::function<FlightDetail(std::size_t)>& detail_of, std::optional<Seconds> now);

/// Null if the record does not have that number.
const RecordedCall* call_numbered(std::int64_t number, const GroupRecord& group, const FlightRecord& flight);

/// A call that has not ended, a collective if there is one. Null if there is none.
const RecordedCall* open_call_in(const FlightRecord& flight);

/// Whether its last call is no longer ago than it has often been.
bool is_advancing(const FlightRecord& flight);

}  // namespace crashrate
