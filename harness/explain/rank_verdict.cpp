#include "explain/rank_verdict.h"

#include "explain/collectives.h"
#include "explain/flight_record.h"
#include "explain/rank_stand.h"

namespace crashrate {
namespace {

using RankPlaces = std::vector<RankPlace>;

/// A rank that is stopped after its last collective has failed is somewhere in its report of that.
Stand shown_stand(const RankRecord& record, const std::optional<OddRanks>& odd, bool is_moving) {
  if (is_moving) return is_waiting(record.stand) ? Stand{Activity::moves} : record.stand;
  if (!odd || !record.was_stopped || !record.flight || open_call_in(*record.flight) != nullptr)
    return record.stand;
  const bool is_awaited = is_stall(odd->fault) && std::ranges::binary_search(odd->ranks, record.rank);
  return is_awaited ? record.stand : Stand{Activity::stopped};
}

/// Odd ranks are kept apart from others in the same place.
RankPlaces places_in(const JobPart& job, const std::optional<OddRanks>& odd, bool is_moving) {
  std::map<std::tuple<Activity, std::string, std::string, int, bool>, RankPlace> groups;
  const auto add = [&](std::int64_t rank, const Stand& stand) {
    const auto& [activity, waiting_in, place] = stand;
    const bool is_odd = odd && !is_moving && std::ranges::binary_search(odd->ranks, rank);
    groups.try_emplace({activity, waiting_in, place.file, place.line, is_odd}, RankPlace{{}, stand})
        .first->second.ranks.push_back(rank);
  };
  std::int64_t next = 0;
  for (const auto& record : job.ranks) {
    while (next < record.rank) add(next++, {});
    add(next++, shown_stand(record, odd, is_moving));
  }
  while (next < job.size) add(next++, {});
  RankPlaces places;
  for (auto& [key, place] : groups) places.push_back(std::move(place));
  std::ranges::sort(places, {}, [](const RankPlace& one) {
    return std::tuple(one.stand.activity == Activity::unseen, -std::ssize(one.ranks), one.ranks.front());
  });
  return places;
}

Ranks ranks_where(const RankPlaces& places, const std::function<bool(const Stand&)>& fits) {
  Ranks ranks;
  for (const auto& place : places) {
    if (fits(place.stand)) ranks.insert(ranks.end(), place.ranks.begin(), place.ranks.end());
  }
  std::ranges::sort(ranks);
  return ranks;
}

/// As STAT does: the few that are not where most are.
std::optional<OddRanks> odd_by_stacks(const RankPlaces& places, const JobPart& job) {
  const auto is_few = [&](const Ranks& ranks) { return !ranks.empty() && 2 * std::ssize(ranks) < job.size; };
  const bool has_recorders = std::ranges::all_of(
      job.ranks, [](const RankRecord& one) { return one.flight && !one.flight->groups.empty(); });
  // Without a recorder, a wait for the GPU may be one for NCCL.
  const auto waits = [&](const Stand& stand) {
    return is_waiting(stand) || (!has_recorders && stand.activity == Activity::waits_for_gpu);
  };
  const auto is_blank = [](const Stand& stand) { return stand.activity <= Activity::stopped; };
  const auto most = std::ranges::find_if(places, waits, &RankPlace::stand);
  if (most == places.end() || !ranks_where(places, is_blank).empty()) return {};
  RankFault fault{.others = most->ranks,
                  .usual = {.operation = most->stand.waiting_in},
                  .place = most->stand.place,
                  .evidence = RankEvidence::stacks};
  if (const Ranks free = ranks_where(places, std::not_fn(waits)); !free.empty()) {
    const Ranks ended = ranks_where(places, [](const Stand& one) { return one.activity == Activity::ended; });
    if (free == ended) fault.mistake = RankMistake::left;
    const bool may_have_victims = free.size() > 1 && std::ranges::any_of(job.ranks, &RankRecord::was_stopped);
    return is_few(free) && !may_have_victims ? std::optional(OddRanks{free, fault}) : std::nullopt;
  }
  // All of them wait. A rank may call from a line of its own, but only the same collective.
  const auto may_differ = [](const Stand& stand) {
    return stand.activity != Activity::communicates || stand.waiting_in.empty() ||
           has_root(stand.waiting_in) || is_between_two(stand.waiting_in);
  };
  const auto differs = [&](const Stand& stand) { return stand.waiting_in != most->stand.waiting_in; };
  const Ranks odd = ranks_where(places, differs);
  if (has_recorders || !ranks_where(places, may_differ).empty() || !is_few(odd)) return {};
  const Stand& first = std::ranges::find_if(places, [&](const RankPlace& one) {
                         return one.ranks.front() == odd.front();
                       })->stand;
  fault.mistake = RankMistake::mismatch;
  fault.odd.operation = first.waiting_in;
  fault.odd_place = first.place;
  return OddRanks{odd, fault};
}

}  // namespace

RankVerdict judge_ranks(const JobPart& job) {
  auto odd = odd_by_recorders(job);
  // One that has made a wrong call, or has left, will not catch up.
  const bool is_moving =
      (!odd || is_stall(odd->fault)) && std::ranges::any_of(job.ranks, [](const RankRecord& one) {
        return one.stand.activity == Activity::moves || (one.flight && is_advancing(*one.flight));
      });
  RankVerdict verdict{.places = places_in(job, odd, is_moving)};
  if (!odd) odd = odd_by_stacks(verdict.places, job);
  if (odd && !is_moving) std::tie(verdict.ranks, verdict.fault) = std::tie(odd->ranks, odd->fault);
  return verdict;
}

std::int64_t leading_rank(const RankVerdict& verdict) {
  if (!verdict.ranks.empty()) return verdict.ranks.front();
  const auto own = std::ranges::find_if(verdict.places, [](const RankPlace& one) {
    return one.stand.activity > Activity::communicates && one.stand.activity != Activity::moves;
  });
  const auto alive = std::ranges::find_if(
      verdict.places, [](const RankPlace& one) { return one.stand.activity >= Activity::communicates; });
  if (own != verdict.places.end()) return own->ranks.front();
  return (alive == verdict.places.end() ? verdict.places.front() : *alive).ranks.front();
}

Ending hang_by(const RankVerdict& verdict, std::vector<Process> processes) {
  const std::int64_t rank = leading_rank(verdict);
  for (auto& process : processes) {
    for (auto& thread : process.threads) thread.is_culprit = false;
  }
  const auto rest =
      std::ranges::stable_partition(processes, [&](const Process& one) { return one.rank == rank; });
  Ending ending{.outcome = Outcome::hung,
                .processes = with_stand_first({processes.begin(), rest.begin()}),
                .ranks = verdict.ranks,
                .rank_fault = verdict.fault,
                .places = verdict.places};
  std::ranges::move(rest, std::back_inserter(ending.processes));
  const Stand& stand = place_of_rank(rank, ending)->stand;
  ending.is_secondhand = verdict.ranks.empty() && (is_waiting(stand) || stand.activity == Activity::moves);
  return ending;
}

const RankPlace* place_of_rank(std::int64_t rank, const Ending& ending) {
  const auto found = std::ranges::find_if(
      ending.places, [&](const RankPlace& one) { return std::ranges::binary_search(one.ranks, rank); });
  return found == ending.places.end() ? nullptr : &*found;
}

}  // namespace crashrate
