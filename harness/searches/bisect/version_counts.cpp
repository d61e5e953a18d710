#include "searches/bisect/version_counts.h"

#include <set>

#include "explain/bug.h"

namespace crashrate {

Shows TargetFault::judge(const Observation& trial) const {
  if (!tells_faults_apart) return trial.shows;
  if (trial.shows != Shows::fault) return is_fault(trial.outcome) ? Shows::no_fault : trial.shows;
  if (bug.empty()) return Shows::fault;
  // The user's own counts come with no crash.
  if (trial.groups.empty()) return Shows::nothing;
  const auto is_target = [&](const Group& group) {
    return group.role == Role::fault && std::ranges::any_of(bug, [&](const BugKey& key) {
             return may_be_same_bug(key, group.ending.bug);
           });
  };
  return std::ranges::any_of(trial.groups, is_target) ? Shows::fault : Shows::no_fault;
}

void VersionCounts::tally(const Observation& trial, std::int64_t count) {
  const auto key = [](const Group& group) { return std::tie(group.ending.signature, group.ending.bug.id); };
  const auto same = std::ranges::find_if(kinds_, [&](const auto& kind) {
    return kind.first.shows == trial.shows &&
           std::ranges::equal(kind.first.groups, trial.groups, {}, key, key);
  });
  (same == kinds_.end() ? kinds_.emplace_back(trial, 0) : *same).second += count;
  all_ += count;
}

void VersionCounts::add(const Observation& trial) {
  tally(trial, 1);
  if (trial.shows != Shows::nothing) streaks_.add(trial.shows == Shows::fault);
}

void VersionCounts::add_earlier(const Observation& trial, std::int64_t count) {
  if (count == 0 || trial.shows == Shows::nothing) return;
  tally(trial, count);
  earlier_ += count;
}

stats::Count VersionCounts::count(const TargetFault& target) const {
  stats::Count total;
  for (const auto& [trial, count] : kinds_) {
    const Shows shows = target.judge(trial);
    total.k += shows == Shows::fault ? count : 0;
    total.n += shows == Shows::nothing ? 0 : count;
  }
  return total;
}

bool VersionCounts::is_unusable(const TargetFault& target) const {
  const std::int64_t usable = count(target).n;
  const std::int64_t set_aside = all_ - earlier_ - std::max<std::int64_t>(0, usable - earlier_);
  return set_aside >= 5 + (4 * std::max<std::int64_t>(0, usable - earlier_));
}

std::vector<Group> VersionCounts::faults() const {
  std::vector<Group> faults;
  for (const auto& [trial, count] : kinds_) {
    for (const auto& group : trial.groups) {
      if (group.role == Role::fault) faults.emplace_back(group).count = count;
    }
  }
  return faults;
}

std::vector<BugKey> VersionCounts::commonest_bug() const {
  const auto groups = faults();
  const std::string id = crashrate::commonest_bug(groups, /*for_any_build=*/false).value;
  std::vector<BugKey> keys;
  for (const auto& group : groups) {
    if (is_bug(group.ending.bug, id)) keys.push_back(group.ending.bug);
  }
  return keys;
}

stats::Count VersionCounts::other_faults(const TargetFault& target) const {
  stats::Count others{0, all_};
  for (const auto& [trial, count] : kinds_)
    others.k += target.judge(trial) != Shows::fault && is_fault(trial.outcome) ? count : 0;
  return others;
}

bool come_in_streaks(std::span<const VersionCounts> counts) {
  std::vector<stats::Streaks> sequences;
  std::ranges::transform(counts, std::back_inserter(sequences), &VersionCounts::streaks);
  return stats::cluster(sequences);
}

std::string mapping_problem(const Strings& own, const std::vector<Library>& mapped) {
  std::set<std::string> stems;
  for (const auto& path : own) {
    if (const LibraryName name = parse_library_name(path); name.stem.starts_with("lib") && !name.vendored)
      stems.insert(name.stem);
  }
  bool any_own = false;
  for (const auto& library : mapped) {
    if (!contains(own, library.path)) continue;
    any_own = true;
    stems.erase(parse_library_name(library.path).stem);
  }
  for (const auto& library : mapped) {
    // A framework may ship a common library, such as libgomp, and yet get the system's.
    const bool matters = !any_own || is_nvidia_library(library.path);
    if (matters && stems.contains(parse_library_name(library.path).stem))
      return library.path + " was mapped in place of its own";
  }
  return any_own ? "" : "none of its libraries was mapped";
}

}  // namespace crashrate
