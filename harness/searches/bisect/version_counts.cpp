#include "searches/bisect/version_counts.h"

#include <set>

namespace crashrate {

Shows TargetFault::judge(const Observation& trial) const {
  if (!tells_faults_apart) return trial.shows;
  if (trial.shows != Shows::fault) return is_fault(trial.outcome) ? Shows::no_fault : trial.shows;
  // The user's own counts come with no signature.
  if (trial.signature.empty() && !signature.empty()) return Shows::nothing;
  return signature.empty() || trial.signature == signature ? Shows::fault : Shows::no_fault;
}

void VersionCounts::tally(const Observation& trial, std::int64_t count) {
  const auto same = std::ranges::find_if(kinds_, [&](const auto& kind) {
    return kind.first.shows == trial.shows && kind.first.signature == trial.signature;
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

std::map<std::string, std::int64_t> VersionCounts::signatures() const {
  std::map<std::string, std::int64_t> counts;
  for (const auto& [trial, count] : kinds_) {
    if (trial.shows == Shows::fault && !trial.signature.empty()) counts[trial.signature] += count;
  }
  return counts;
}

stats::Count VersionCounts::other_faults(const TargetFault& target) const {
  stats::Count others{0, all_};
  for (const auto& [trial, count] : kinds_)
    others.k += target.judge(trial) != Shows::fault && is_fault(trial.outcome) ? count : 0;
  return others;
}

std::string mapping_problem(const Words& own, const std::vector<Library>& mapped) {
  std::set<std::string> stems;
  for (const auto& path : own) {
    if (const LibraryName name = parse_library_name(path); name.stem.starts_with("lib") && !name.vendored)
      stems.insert(name.stem);
  }
  bool any_own = false;
  for (const auto& library : mapped) {
    if (std::ranges::count(own, library.path) == 0) continue;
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
