#include "explain/ranks.h"

#include <set>

#include "base/pattern.h"

namespace crashrate {
namespace {

using States = std::vector<const RankState*>;

Ranks ranks_in(const States& states) {
  std::set<std::int64_t> ranks;
  for (const auto* state : states) ranks.insert(state->rank);
  return {ranks.begin(), ranks.end()};
}

/// A rank that has queued several collectives reports each. It is the first that holds up the rest.
States first_waits(const States& states) {
  std::map<std::int64_t, const RankState*> first;
  for (const auto* state : states) {
    if (!state->waits_in) continue;
    const auto*& known = first[state->rank];
    if (known == nullptr || state->waits_in->number < known->waits_in->number) known = state;
  }
  States waits;
  for (const auto& [rank, state] : first) waits.push_back(state);
  return waits;
}

RankFault fault_beside(const States& others, RankMistake mistake) {
  return {mistake, ranks_in(others), *others.front()->waits_in, others.front()->place};
}

std::string shared_part(const Collective& call) {
  return call.operation + (may_be_uneven(call.operation) ? "" : call.sizes);
}

std::optional<OddRanks> odd_calls(const States& waits) {
  std::map<std::string, States> sides;
  for (const auto* state : waits) {
    if (state->waits_in->operation.empty()) return {};
    sides[shared_part(*state->waits_in)].push_back(state);
  }
  if (sides.size() < 2) return {};
  const States& most =
      std::ranges::max_element(sides, {}, [](const auto& side) { return side.second.size(); })->second;
  States rest;
  for (const auto& [call, side] : sides) {
    if (&side != &most) rest.insert(rest.end(), side.begin(), side.end());
  }
  OddRanks odd{ranks_in(rest), fault_beside(most, RankMistake::mismatch)};
  odd.fault.odd = *rest.front()->waits_in;
  const auto is_level = [&](const RankState* one) { return one->waits_in->number == odd.fault.usual.number; };
  // A rank that has finished its part alone waits in the next call for whoever holds up the others.
  const Collective& earlier = odd.fault.usual.number < odd.fault.odd.number ? odd.fault.usual : odd.fault.odd;
  const bool all_level = std::ranges::all_of(waits, is_level);
  if (!all_level && (has_root(earlier.operation) || most.size() <= rest.size())) return {};
  // Each group counts for itself, so numbers that are far apart are of two groups.
  constexpr std::int64_t near = 8;
  if (most.front()->group.empty() && std::abs(odd.fault.usual.number - odd.fault.odd.number) > near)
    return {};
  if (most.size() <= rest.size()) odd.ranks.clear();
  return odd;
}

bool wait_together(const States& waits) {
  return std::ranges::all_of(waits, [&](const RankState* one) {
    const RankState& first = *waits.front();
    // With no number, only the line shows that it is one collective.
    return one->waits_in->number == 0 ? one->place == first.place && first.place.line > 0
                                      : one->is_everyone && one->waits_in->number == first.waits_in->number;
  });
}

std::optional<OddRanks> odd_in_group(const States& group, const std::set<std::int64_t>& waiting,
                                     const Ranks& heard) {
  const States waits = first_waits(group);
  // Sends and receives have numbers of their own, and differ from rank to rank.
  if (waits.empty() ||
      std::ranges::any_of(waits, [](const auto* one) { return is_between_two(one->waits_in->operation); }))
    return {};
  const std::int64_t number =
      std::ranges::min(waits, {}, [](const auto* one) { return one->waits_in->number; })->waits_in->number;
  States awaiting;
  std::ranges::copy_if(waits, std::back_inserter(awaiting),
                       [&](const auto* one) { return one->waits_in->number == number; });
  States absent;
  std::ranges::copy_if(group, std::back_inserter(absent), [&](const RankState* one) {
    return one->last_started && *one->last_started < number && !waiting.contains(one->rank);
  });
  // Where most ranks stay away, it may as well be the few that made a call too many.
  if (const Ranks ranks = ranks_in(absent); !ranks.empty())
    return ranks.size() > waits.size()
               ? std::nullopt
               : std::optional(OddRanks{ranks, fault_beside(awaiting, RankMistake::absent)});
  if (auto odd = odd_calls(waits)) return odd;

  // A launcher ends ranks before they have timed out, so only a lone silence means anything.
  const Ranks known = ranks_in(group);
  Ranks silent;
  std::ranges::set_difference(heard, known, std::back_inserter(silent));
  if (silent.size() != 1 || waiting.contains(silent.front()) || waits.size() < 2 || !wait_together(waits))
    return {};
  return OddRanks{silent, fault_beside(waits, RankMistake::silent)};
}

}  // namespace

std::string ranks_text(const Ranks& ranks, std::size_t most_parts) {
  Strings parts;
  for (std::size_t first = 0, end = 1; first < ranks.size(); first = end++) {
    while (end < ranks.size() && ranks[end] == ranks[end - 1] + 1) ++end;
    if (end - first == 2) end = first + 1;
    if (parts.size() == most_parts) {
      add_to(parts, "{} more", ranks.size() - first);
      break;
    }
    parts.push_back(std::to_string(ranks[first]) +
                    (end - first > 1 ? fmt::format(" to {}", ranks[end - 1]) : ""));
  }
  if (parts.empty()) return "no rank";
  const std::string last = parts.back();
  parts.pop_back();
  return (ranks.size() == 1 ? "rank " : "ranks ") + join(parts, ", ") + (parts.empty() ? "" : " and ") + last;
}

bool may_be_uneven(std::string_view operation) {
  static const Pattern uneven("(?i)all_?to_?all|^gather|^scatter|coalesced|sparse");
  return uneven.found_in(operation);
}

bool has_root(std::string_view operation) {
  static const Pattern rooted(
      "(?i)^(MPI_)?((broadcast|bcast|gatherv?|scatterv?)(_object.*)?|reduce|(ex)?scan)$");
  return rooted.found_in(operation);
}

bool is_between_two(std::string_view operation) {
  static const Pattern of_two("(?i)send|recv|^coalesced$|^MPI_(Wait|Test|[IM]?probe)");
  return of_two.found_in(operation);
}

Symptom symptom_in(std::string_view error, std::span<const CodePlace> stack) {
  static const Pattern relayed(
      R"(^[A-Za-z_.]*\b(ChildFailedError|EngineDeadError|AsyncEngineDeadError|MQEngineDeadError|CalledProcessError|)"
      R"(Process(Exited|Raised)Exception|BrokenProcessPool|TerminatedWorkerError|WorkerCrashedError|)"
      R"((Ray)?Actor(Died|Unavailable)?Error)\b|DataLoader worker .* exited unexpectedly|)"
      R"((stack trace|error)s? (\(?above\)? )?for (the )?root cause|See root cause above|Pin memory thread exited)");
  static const Pattern stopped(
      R"(^[A-Za-z_.]*\b(KeyboardInterrupt|SignalException)\b|killed by signal: Terminated)");
  static const Pattern mismatch(
      "mismatch between collectives|collective mismatch|op\\.preamble\\.length|DDP expects same model|"
      "Message truncated|MPI_ERR_TRUNCATE");
  static const Pattern timeout(
      "collective operation timeout|Timed out (waiting|after .* waiting for clients)|watchdog got stuck|"
      "Terminating the process after attempting|monitoredBarrier|(wait|Socket) [Tt]imeout|client socket has "
      "timed out|RendezvousTimeout|"
      "RPC call to .* timed out|Application timeout caused pair closure");
  static const Pattern local(
      "invalid (usage|argument)|unhandled cuda error|EADDRINUSE|[Aa]ddress already in use");
  static const Pattern lost(
      "nccl[A-Za-z]+Error|NCCL (error|Error|communicator was aborted)|Dist(Backend|Network|Store)?Error|"
      "Rendezvous[A-Za-z]*Error|gloo::|/gloo/|TCPStore|watchdog thread terminated");
  static const Pattern broken(
      "Connection (closed|reset) by|[Bb]roken [Pp]ipe|^EOFError|^ConnectionResetError");
  if (relayed.found_in(error)) return Symptom::relayed;
  if (stopped.found_in(error)) return Symptom::stopped;
  if (mismatch.found_in(error)) return Symptom::mismatch;
  if (timeout.found_in(error)) return Symptom::timeout;
  if (local.found_in(error)) return Symptom::own;
  // A file or a download can end early too.
  const auto is_between_processes = [](const CodePlace& frame) {
    return contains(frame.file, "/multiprocessing/") || contains(frame.file, "/torch/distributed/");
  };
  if (broken.found_in(error) &&
      (stack.empty() || error.starts_with("RuntimeError") || is_between_processes(stack.front())))
    return Symptom::lost_peer;
  // Wording changes with each backend and release. A wrong argument raises another type.
  const bool is_from_backend = error.starts_with("RuntimeError") && !stack.empty() &&
                               stack.front().file.ends_with("/torch/distributed/distributed_c10d.py");
  return is_from_backend || lost.found_in(error) ? Symptom::lost_peer : Symptom::own;
}

std::optional<OddRanks> find_odd_ranks(std::span<const RankState> states, const Ranks& heard) {
  std::map<std::string, States> groups;
  // A rank that waits in one group stays away from the others through no fault of its own.
  std::set<std::int64_t> waiting;
  for (const auto& state : states) {
    groups[state.group].push_back(&state);
    if (state.waits_in) waiting.insert(state.rank);
  }
  std::optional<OddRanks> found;
  for (const auto& [name, group] : groups) {
    auto odd = odd_in_group(group, waiting, heard);
    if (odd && found && odd->ranks != found->ranks) return {};
    if (odd && !found) found = std::move(odd);
  }
  return found;
}

}  // namespace crashrate
