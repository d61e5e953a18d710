#include "searches/bisect/version_counts.h"

namespace crashrate {
namespace {

/// Ways in which a version may not have been what was meant.
Words doubts_about_versions(const std::vector<Arm>& arms) {
  Words doubts;
  if (std::ranges::any_of(arms, [](const Arm& arm) {
        return !arm.conditions.options.trace && !arm.details.own_libraries.empty();
      }))
    doubts.emplace_back(
        "Without tracing, it was not checked that each version's libraries were the ones mapped.");
  if (std::ranges::any_of(arms, [](const Arm& arm) {
        return !arm.spec.software.varied_package.empty() && arm.conditions.variables.contains("PYTHONPATH");
      }))
    doubts.emplace_back("PYTHONPATH is set, and a module there would hide every version of the package.");
  return doubts;
}

}  // namespace

std::optional<std::pair<int, int>> ends_that_fault_differently(std::span<const VersionRow> rows,
                                                               std::span<const VersionCounts> counts) {
  std::vector<int> faulting;
  for (int version = 0; version < std::ssize(counts); ++version) {
    if (rows[version].set_aside.empty() && !counts[version].signatures().empty()) faulting.push_back(version);
  }
  if (faulting.empty()) return std::nullopt;
  const auto newest = counts[faulting.back()].signatures();
  const auto shared = [&](const auto& signature) { return newest.contains(signature.first); };
  if (std::ranges::any_of(counts[faulting.front()].signatures(), shared)) return std::nullopt;
  return std::pair(faulting.front(), faulting.back());
}

Words bisection_warnings(const Run& run, const Bisection& result, std::span<const VersionCounts> counts,
                         const TargetFault& target, bool confirmed) {
  Words warnings = doubts_about_versions(run.arms);
  const bool any_fault =
      std::ranges::any_of(run.arms, [](const Arm& arm) { return arm.tally.of(Role::fault) > 0; });
  if (!any_fault && result.verdict != BisectVerdict::no_fault &&
      result.verdict != BisectVerdict::inconclusive)
    warnings.emplace_back("No trial of this run faulted, so the answer rests on --known alone.");

  std::vector<stats::Streaks> sequences;
  std::ranges::transform(counts, std::back_inserter(sequences), &VersionCounts::streaks);
  if (stats::cluster(sequences)) {
    add_to(warnings,
           "Faults came in clusters, so trials are not independent and the probability is too high.{}",
           confirmed ? "" : " Check the answer with --confirm.");
  }

  if (result.verdict == BisectVerdict::fault_changed) return warnings;
  for (std::size_t version = 0; version < counts.size(); ++version) {
    if (counts[version].other_faults(target).k > 0)
      add_to(warnings, "{} has another fault, which this answer is not about.",
             result.versions[version].name);
  }
  if (const auto ends = ends_that_fault_differently(result.versions, counts)) {
    add_to(warnings,
           "The faults in {} and {} have different signatures, so there may be two bugs; --match "
           "signature:ID follows one.",
           result.versions[ends->first].name, result.versions[ends->second].name);
  }
  return warnings;
}

}  // namespace crashrate
