#include "environments/checkout.h"
#include "environments/environment.h"
#include "environments/environment_file.h"
#include "environments/git.h"
#include "explain/bug.h"
#include "explain/owner.h"
#include "os/files.h"
#include "searches/bisect/version_counts.h"

namespace crashrate {
namespace {

/// Ways in which a version may not have been what was meant.
Strings doubts_about_versions(const std::vector<Arm>& arms) {
  Strings doubts;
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

/// Only the code comes from each commit, so an old one may crash with packages that it never had.
Strings changed_dependencies(const std::vector<Arm>& arms) {
  if (arms.empty() || !arms.front().spec.software.checkout) return {};
  // Then it is the project's own compiled code that faults.
  for (const auto& arm : arms) {
    const auto place = arm.faults() == 0
                           ? std::nullopt
                           : location_within(checkout_folder(arm.spec.software.checkout.value()),
                                             arm.groups.front().ending, arm.conditions);
    if (place && extension_of(place->file) != ".py") return {};
  }
  const Software& first = arms.front().spec.software;
  Strings files{"*uv.lock", "*poetry.lock", "*requirements*.txt", "*environment.y*ml"};
  if (os::is_within(first.environment, first.checkout->repository) && is_environment_file(first.environment))
    files.push_back(os::is_folder(first.environment) ? first.environment / "pyproject.toml"
                                                     : first.environment);
  for (const auto& arm : arms) {
    const Strings commits{first.checkout->commit, arm.spec.software.checkout.value().commit};
    const Strings changed = split(
        git(first.checkout->repository, concat({{"diff", "--name-only"}, commits, {"--"}, files})), "\n");
    if (!changed.empty())
      return {fmt::format(
          "Every commit ran with the same packages, but {} changed in this range. If a package is to blame, "
          "the commit above may be innocent; compare the old and new file with --good and --bad.",
          first_few(changed))};
  }
  return {};
}

/// After the reached text a failure counts as free of the fault, which is a doubt where it is all there is.
Strings versions_that_never_passed(const Run& run, const Bisection& result) {
  Strings names;
  for (const auto& row : result.versions) {
    if (row.arm >= 0 && row.set_aside.empty() && row.trials > row.earlier && row.faults + row.others == 0 &&
        run.arms.at(row.arm).tally.of(Role::clean) == 0)
      names.push_back(row.short_name());
  }
  if (names.empty()) return {};
  return {fmt::format(
      "No trial of {} passed: each failed after the --reached text, which counts as free of the fault.",
      join(names, ", "))};
}

/// The posterior knows only one stretch of high rate. A version that does not fit that may show a second.
Strings misfits(const Bisection& result) {
  if (result.changes.empty() && result.verdict != BisectVerdict::no_change) return {};
  const auto stretch_of = [&](const VersionRow& row) {
    return std::ranges::count_if(
        result.changes, [&](const Change& change) { return change.after <= &row - result.versions.data(); });
  };
  Strings names;
  for (const auto& row : result.versions) {
    stats::Count rest;
    for (const auto& other : result.versions) {
      if (&other != &row && !other.off_line && other.set_aside.empty() &&
          stretch_of(other) == stretch_of(row))
        rest = rest + stats::Count{other.faults, other.trials};
    }
    if (!row.off_line && row.set_aside.empty() && stats::rates_differ({row.faults, row.trials}, rest, 0.99))
      add_to(names, "{} ({}/{})", row.short_name(), row.faults, row.trials);
  }
  if (names.empty()) return {};
  return {
      fmt::format("The answer does not fit {}, so the fault may have gone and come back; search each part of "
                  "the range by itself.",
                  join(names, ", "))};
}

}  // namespace

std::optional<std::pair<int, int>> ends_that_fault_differently(std::span<const VersionRow> rows,
                                                               std::span<const VersionCounts> counts) {
  std::vector<int> faulting;
  for (int version = 0; version < std::ssize(counts); ++version) {
    if (rows[version].set_aside.empty() && !counts[version].faults().empty()) faulting.push_back(version);
  }
  if (faulting.empty()) return std::nullopt;
  const auto newest = counts[faulting.back()].faults();
  for (const auto& old : counts[faulting.front()].faults()) {
    if (std::ranges::any_of(
            newest, [&](const Group& now) { return may_be_same_bug(old.ending.bug, now.ending.bug); }))
      return std::nullopt;
  }
  return std::pair(faulting.front(), faulting.back());
}

Strings bisection_warnings(const Run& run, const Bisection& result, std::span<const VersionCounts> counts,
                           const TargetFault& target, bool confirmed) {
  Strings warnings = concat({doubts_about_versions(run.arms), changed_dependencies(run.arms),
                             versions_that_never_passed(run, result), misfits(result)});
  const bool any_fault = std::ranges::any_of(run.arms, [](const Arm& arm) { return arm.faults() > 0; });
  if (!any_fault && result.verdict != BisectVerdict::no_fault &&
      result.verdict != BisectVerdict::inconclusive)
    warnings.emplace_back("No trial of this run faulted, so the answer rests on --known alone.");

  if (come_in_streaks(counts)) {
    const auto* allowed_for =
        result.changes.empty() ? "" : " The pairs that confirm the boundary allow for that.";
    add_to(warnings,
           "Faults came in clusters, so trials are not independent and the probability is too high.{}",
           confirmed ? allowed_for : " Check the answer by leaving out --no-confirm.");
  }

  if (result.verdict == BisectVerdict::fault_changed) return warnings;
  for (std::size_t version = 0; version < counts.size(); ++version) {
    if (counts[version].other_faults(target).k > 0)
      add_to(warnings, "{} has another fault, which this answer is not about.",
             result.versions[version].short_name());
  }
  if (const auto ends = ends_that_fault_differently(result.versions, counts))
    add_to(warnings, "The faults in {} and {} are different bugs; --match bug:ID follows one.",
           result.versions[ends->first].short_name(), result.versions[ends->second].short_name());
  return warnings;
}

}  // namespace crashrate
