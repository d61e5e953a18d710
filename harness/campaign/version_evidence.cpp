#include "campaign/version_evidence.h"

#include <set>

namespace crashrate {

Evidence Quarry::evidence_of(const Observation& trial) const {
  if (!tells_faults_apart) return trial.evidence;
  if (trial.evidence != Evidence::fault) return is_fault(trial.outcome) ? Evidence::free : trial.evidence;
  // The user's own counts come with no signature.
  if (trial.signature.empty() && !signature.empty()) return Evidence::set_aside;
  return signature.empty() || trial.signature == signature ? Evidence::fault : Evidence::free;
}

void VersionEvidence::tally(const Observation& trial, std::int64_t count) {
  const auto same = std::ranges::find_if(kinds_, [&](const auto& kind) {
    return kind.first.evidence == trial.evidence && kind.first.signature == trial.signature;
  });
  (same == kinds_.end() ? kinds_.emplace_back(trial, 0) : *same).second += count;
  all_ += count;
}

void VersionEvidence::add(const Observation& trial) {
  tally(trial, 1);
  if (trial.evidence != Evidence::set_aside) streaks_.add(trial.evidence == Evidence::fault);
}

void VersionEvidence::add_earlier(const Observation& trial, std::int64_t count) {
  if (count == 0 || trial.evidence == Evidence::set_aside) return;
  tally(trial, count);
  earlier_ += count;
}

stats::Count VersionEvidence::count(const Quarry& quarry) const {
  stats::Count total;
  for (const auto& [trial, count] : kinds_) {
    const Evidence evidence = quarry.evidence_of(trial);
    total.k += evidence == Evidence::fault ? count : 0;
    total.n += evidence == Evidence::set_aside ? 0 : count;
  }
  return total;
}

bool VersionEvidence::is_unusable(const Quarry& quarry) const {
  const std::int64_t usable = count(quarry).n;
  const std::int64_t set_aside = all_ - earlier_ - std::max<std::int64_t>(0, usable - earlier_);
  return set_aside >= 5 + (4 * std::max<std::int64_t>(0, usable - earlier_));
}

std::map<std::string, std::int64_t> VersionEvidence::signatures() const {
  std::map<std::string, std::int64_t> counts;
  for (const auto& [trial, count] : kinds_) {
    if (trial.evidence == Evidence::fault && !trial.signature.empty()) counts[trial.signature] += count;
  }
  return counts;
}

stats::Count VersionEvidence::other_faults(const Quarry& quarry) const {
  stats::Count others{0, all_};
  for (const auto& [trial, count] : kinds_)
    others.k += quarry.evidence_of(trial) != Evidence::fault && is_fault(trial.outcome) ? count : 0;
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
