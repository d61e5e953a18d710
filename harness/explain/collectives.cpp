#include "explain/collectives.h"

#include <set>

#include "explain/flight_record.h"
#include "explain/rank_stand.h"

namespace crashrate {
namespace {

/// A backend may get through a few calls that do not fit before it blocks or fails. Calls that differ further
/// back have done no harm, and so differ by design.
constexpr std::int64_t most_calls_after_mismatch = 16;

/// One rank's calls in one group.
struct Member {
  const RankRecord* record;
  const FlightRecord* flight;
  const GroupRecord* group;

  [[nodiscard]] const RecordedCall* at(std::int64_t number) const {
    return call_numbered(number, *group, *flight);
  }
  [[nodiscard]] bool has_open() const { return group->ended < group->numbers.size(); }
  [[nodiscard]] std::int64_t last() const { return group->numbers.empty() ? 0 : group->numbers.back(); }
  /// The first call that it has not got through.
  [[nodiscard]] std::int64_t front() const { return has_open() ? group->numbers[group->ended] : last() + 1; }
  /// A call that fails has ended too.
  [[nodiscard]] bool waits() const { return has_open() || record->stand.activity == Activity::gave_up; }
};
using Members = std::vector<Member>;

struct ProcessGroup {
  Members members;
  std::size_t size = 0;
};

Ranks ranks_of(const Members& members) {
  Ranks ranks;
  for (const auto& member : members) ranks.push_back(member.record->rank);
  std::ranges::sort(ranks);
  return ranks;
}

std::map<std::string, ProcessGroup> groups_in(const JobPart& job) {
  static const GroupRecord no_calls;
  std::map<std::string, ProcessGroup> groups;
  for (const auto& record : job.ranks) {
    if (!record.flight) continue;
    for (const auto& group : record.flight->groups) {
      if (!group.is_pairs) groups[group.name].members.push_back({&record, &*record.flight, &group});
    }
  }
  for (auto& [name, group] : groups) {
    const bool is_everyone = group.members.front().group->is_everyone;
    group.size = is_everyone ? job.size : group.members.size();
    const Ranks known = ranks_of(group.members);
    for (const auto& record : job.ranks) {
      if (is_everyone && record.flight && !std::ranges::binary_search(known, record.rank))
        group.members.push_back({&record, &*record.flight, &no_calls});
    }
  }
  return groups;
}

void set_call(Collective& call, CodePlace& place, const Member& member, std::int64_t number) {
  const RecordedCall& recorded = *member.at(number);
  call = {number, recorded.operation, recorded.sizes};
  // The backward pass on a GPU has a thread of its own, with no Python frames.
  place = recorded.place.line > 0 ? recorded.place : member.record->stand.place;
}

/// Whether `late` makes each of the calls of `early`, from `first` to before `end`, one number later.
bool lags_by_one(const Member& late, const Member& early, std::int64_t first, std::int64_t end) {
  for (std::int64_t number = first; number < end; ++number) {
    const RecordedCall* own = late.at(number + 1);
    if (own == nullptr || early.at(number) == nullptr || *own != *early.at(number)) return false;
  }
  return true;
}

/// Whether the member has made that call just after the one that it makes at this number.
bool has_followed(const Member& member, std::int64_t number, const RecordedCall& next) {
  return std::ranges::any_of(member.group->numbers, [&](std::int64_t one) {
    return *member.at(one) == *member.at(number) && member.at(one + 1) != nullptr &&
           *member.at(one + 1) == next;
  });
}

/// A backend pairs calls of the same kind and size whatever their lines, so the ranks may have parted before
/// the call at which it shows.
RankFault fault_at(std::int64_t shown, const Member& odd, const Member& usual) {
  RankFault fault{.mistake = RankMistake::mismatch, .evidence = RankEvidence::recorder};
  std::int64_t parted = shown;
  for (std::int64_t number = shown - 1; odd.at(number) != nullptr && usual.at(number) != nullptr; --number) {
    const bool is_skip = lags_by_one(usual, odd, number, shown);
    if (!is_skip && !lags_by_one(odd, usual, number, shown)) break;
    if (*odd.at(number) == *usual.at(number)) continue;
    parted = number;
    fault.mistake = is_skip ? RankMistake::skipped : RankMistake::extra;
  }
  if (parted == shown && odd.at(shown)->place != usual.at(shown)->place) {
    if (has_followed(usual, shown, *odd.at(shown)))
      fault.mistake = RankMistake::skipped;
    else if (lags_by_one(odd, usual, shown, shown + 1))
      fault.mistake = RankMistake::extra;
  }
  set_call(fault.usual, fault.place, usual, parted);
  set_call(fault.odd, fault.odd_place, odd, parted);
  return fault;
}

/// Those that have made the call with this number, by what a backend would tell apart. The most come first.
std::vector<Members> sides_at(std::int64_t number, const Members& members) {
  std::map<std::pair<std::string_view, std::string_view>, Members> by_call;
  for (const auto& member : members) {
    if (const RecordedCall* call = member.at(number))
      by_call[{call->operation, call->sizes}].push_back(member);
  }
  std::vector<Members> sides;
  sides.reserve(by_call.size());
  for (auto& [call, side] : by_call) sides.push_back(std::move(side));
  std::ranges::stable_sort(sides, std::greater(), &Members::size);
  return sides;
}

std::optional<OddRanks> differing_calls(const ProcessGroup& group) {
  if (std::ranges::none_of(group.members, &Member::waits)) return {};
  const std::int64_t front = std::ranges::min(group.members, {}, &Member::front).front();
  for (std::int64_t number = front - kept_calls; number < front + kept_calls; ++number) {
    const auto sides = sides_at(number, group.members);
    if (sides.size() < 2) continue;
    if (number < front - most_calls_after_mismatch) return {};
    Members rest;
    for (const auto& side : std::span(sides).subspan(1)) rest.insert(rest.end(), side.begin(), side.end());
    OddRanks odd{ranks_of(rest),
                 fault_at(number, std::ranges::min(rest, {}, &Member::record), sides.front().front())};
    odd.fault.others = ranks_of(sides.front());
    if (2 * sides.front().size() <= group.size) {
      odd.ranks.clear();
      odd.fault.mistake = RankMistake::mismatch;
    }
    return odd;
  }
  return {};
}

/// `waiting` is how many ranks of the whole job wait for others.
std::optional<OddRanks> missing_calls(const ProcessGroup& group, std::size_t waiting) {
  const std::int64_t least = std::ranges::min(group.members, {}, &Member::last).last();
  Members ahead;
  Members absent;
  for (const auto& member : group.members) {
    const Stand& stand = member.record->stand;
    if (member.last() > least && member.waits()) ahead.push_back(member);
    // One that waits elsewhere stays away through no fault of its own.
    const bool is_free = !is_waiting(stand) && stand.activity != Activity::stopped;
    if (member.last() == least && !member.has_open() && (is_free || has_left(stand)))
      absent.push_back(member);
  }
  if (ahead.empty() || absent.empty()) return {};
  OddRanks odd{ranks_of(absent), {.others = ranks_of(ahead), .evidence = RankEvidence::recorder}};
  RankFault& fault = odd.fault;
  set_call(fault.usual, fault.place, ahead.front(),
           *std::ranges::upper_bound(ahead.front().group->numbers, least));
  if (!std::ranges::all_of(absent, [](const Member& one) { return has_left(one.record->stand); }))
    return absent.size() <= waiting ? std::optional(odd) : std::nullopt;
  fault.mistake = RankMistake::left;
  if (2 * absent.size() > group.size) {
    odd = {fault.others, {RankMistake::extra, odd.ranks, {}, {}, fault.usual, fault.place, fault.evidence}};
  } else if (2 * ahead.size() <= group.size) {
    odd.ranks.clear();
  }
  return odd;
}

/// One rank can hold up several groups, and several ranks one each. Of two kinds of mistake, either may be
/// the other's cause.
std::optional<OddRanks> all_together(std::vector<OddRanks> found) {
  if (found.empty()) return {};
  std::ranges::stable_sort(found, std::greater(), [](const OddRanks& one) {
    return std::pair(!one.ranks.empty(), one.fault.others.size());
  });
  std::set<std::int64_t> ranks;
  for (const auto& one : found) {
    if (one.fault.mistake == found.front().fault.mistake) ranks.insert(one.ranks.begin(), one.ranks.end());
  }
  const auto is_among_them = [&](const OddRanks& one) { return std::ranges::includes(ranks, one.ranks); };
  if (!std::ranges::all_of(found, is_among_them)) ranks.clear();
  return OddRanks{{ranks.begin(), ranks.end()}, found.front().fault};
}

}  // namespace

std::optional<OddRanks> odd_by_recorders(const JobPart& job) {
  const auto waiting = std::ranges::count_if(job.ranks, is_waiting, &RankRecord::stand);
  std::vector<OddRanks> differing;
  std::vector<OddRanks> missing;
  for (const auto& [name, group] : groups_in(job)) {
    if (auto odd = differing_calls(group)) differing.push_back(std::move(*odd));
    if (auto odd = missing_calls(group, waiting)) missing.push_back(std::move(*odd));
  }
  return all_together(differing.empty() ? missing : differing);
}

}  // namespace crashrate
