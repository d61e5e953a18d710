#include "searches/followed_fault.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "explain/bug.h"

namespace crashrate {
namespace {

/// Empty unless all of the bug's faults went wrong in one manner.
std::string shared_manner(const std::vector<Observation>& trials, const Match& bug) {
  std::set<std::string> manners;
  for (const auto& trial : trials) {
    for (const auto& group : trial.groups) {
      if (group.role == Role::fault && selects({&bug, 1}, group.ending, {}))
        manners.insert(group.ending.bug.manner);
    }
  }
  return manners.size() == 1 ? *manners.begin() : "";
}

}  // namespace

bool FollowedFault::shows_in(const Observation& trial) const {
  const auto is_it = [&](const Group& group) {
    return (!match || selects({&*match, 1}, group.ending, {})) &&
           !differs_in_manner(group.ending.bug, manner);
  };
  return trial.shows == Shows::fault && std::ranges::any_of(trial.groups, is_it);
}

Case FollowedFault::looking_for_it(Case spec) const {
  if (match) spec.counting.match = {*match};
  return spec;
}

FollowedFault commonest_fault(const std::vector<Observation>& trials, const Case& spec, bool across_builds,
                              MatchKind kind) {
  if (const auto& given = spec.counting.match; !given.empty()) {
    const bool names_one_bug = given.size() == 1 && given.front().kind == MatchKind::bug;
    return {.trials = std::ranges::count(trials, Shows::fault, &Observation::shows),
            .manner = names_one_bug && !across_builds ? shared_manner(trials, given.front()) : ""};
  }
  std::vector<Group> groups;
  for (const auto& trial : trials) std::ranges::copy(trial.groups, std::back_inserter(groups));
  if (kind == MatchKind::signature) {
    for (auto& group : groups) group.ending.bug = {group.ending.signature};
  }
  const Match match{kind, commonest_bug(groups, across_builds)};
  FollowedFault found{match};
  std::map<std::string, std::int64_t> signatures;
  for (const auto& trial : trials) {
    const auto same = std::ranges::find_if(trial.groups, [&](const Group& group) {
      return group.role == Role::fault && selects({&match, 1}, group.ending, {});
    });
    if (same == trial.groups.end()) continue;
    ++found.trials;
    const std::string& signature = same->ending.signature;
    if (++signatures[signature] > signatures[found.signature]) found.signature = signature;
  }
  if (!across_builds) found.manner = shared_manner(trials, match);
  return found;
}

std::optional<int> Sampling::next() {
  if (started_ >= cap_ + limit.set_aside()) return std::nullopt;
  ++started_;
  return arm_;
}

void Sampling::observe(const Observation& trial) {
  limit.add(trial.shows != Shows::nothing || is_harmless(trial));
  trials.push_back(trial);
  enough_ = trial.shows == Shows::fault && is_enough_(*this);
}

}  // namespace crashrate
