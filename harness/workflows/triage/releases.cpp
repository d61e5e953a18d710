#include <algorithm>

#include "base/pattern.h"
#include "environments/environment.h"
#include "environments/packages.h"
#include "explain/cause.h"
#include "report/estimate.h"
#include "report/phrases.h"
#include "searches/bisect/bisect.h"
#include "searches/bisect/version_counts.h"
#include "searches/bisect/versions.h"
#include "searches/run/run_cases.h"
#include "workflows/triage/stages.h"
#include "workload/needed_packages.h"

namespace crashrate {
namespace {

/// The arm's case in an environment of only the packages that it needs, without the suspect. Those of the
/// suspect's version may be its siblings, which must move with it.
Case without_suspect(const Arm& arm, const std::vector<Package>& needed, const Package& suspect) {
  static const Pattern offset(R"(\+0x[0-9a-f]+)");
  Case spec = arm.spec;
  Requirements needs{.pip = arm.details.indexes};
  for (const auto& package : needed) {
    const bool is_conda = package.manager == "conda";
    if (package.name == suspect.name) continue;
    if (package.version == suspect.version && is_conda) {
      needs.conda.push_back(package.name);
    } else if (package.version != suspect.version || !package.name.starts_with(suspect.name)) {
      (is_conda ? needs.conda : needs.pip)
          .push_back(is_conda ? package.name + "=" + package.version : pin_of(package));
    }
  }
  needs.channels = requirements_for(arm.conditions.packages).channels;
  needs.python = python_release(arm.conditions.packages);
  spec.software = {.needs = needs};
  spec.options.provoke = offset.replace(spec.options.provoke, "");
  if (Strings& command = spec.work.command;
      !command.empty() && !prefix_holding(home_folder(spec) / command[0]).empty())
    command[0] = fs::path(command[0]).filename();
  return spec;
}

bool damages_heap(const Arm& arm) {
  const auto cause = cause_of(arm, arm.groups.at(0));
  return cause && cause->kind == CauseKind::heap_corruption;
}

/// A release may only have made the fault rarer, so one that is called fixed has a rate below 10%.
constexpr std::int64_t fewest_for_a_fix = 30;

class ReleaseSearch {
 public:
  ReleaseSearch(TriageStages& stages, const Arm& arm, Package package, std::vector<Case> releases,
                TriageAnswer& answer)
      : stages_(stages),
        answer_(answer),
        package_(std::move(package)),
        releases_(std::move(releases)),
        damages_heap_(damages_heap(arm)),
        trials_(std::max(fewest_for_a_fix,
                         stats::passes_needed(stats::clopper_pearson(usable_count(arm), 0.95)))) {}

  Stage run() {
    const std::string version = package_.version.substr(0, package_.version.find('+'));
    const auto ours = std::ranges::find(releases_, version, &Case::variant);
    if (ours == releases_.end()) return {StageEnd::not_a_release, package_.name + " " + package_.version};
    const Arm control = try_release(*ours);
    if (!shows_bug(control)) {
      if (is_cut_short(control)) return {StageEnd::out_of_time, "", run_};
      return {StageEnd::skipped,
              fmt::format("The bug did not show in a new environment with {} {}, so other releases would "
                          "tell nothing. {}",
                          package_.name, version, obstacle(control)),
              run_};
    }
    const Arm newest = ours + 1 == releases_.end() ? control : try_release(releases_.back());
    const std::string of_newest =
        fmt::format("{} {}, the newest release for this Python,", package_.name, releases_.back().variant);
    if (shows_bug(newest))
      return done(of_newest + (ours + 1 == releases_.end() ? " has the bug." : " still has the bug.") +
                  since(ours));
    if (is_cut_short(newest)) return {StageEnd::out_of_time, "", run_};

    const std::string state = is_clean(newest)
                                  ? fmt::format("{} had {}.", of_newest, no_fault(newest))
                                  : fmt::format("{} tells nothing: {}", of_newest, obstacle(newest));
    const std::string controlled =
        fmt::format(" Installed in the same way, {} {} still crashes.", package_.name, version);
    const auto without_fix = [&](bool can_go_on) {
      Stage stage = done(state + controlled + " No one release was shown to fix it.");
      if (can_go_on) stage.end = StageEnd::unfinished;
      return stage;
    };
    BisectVersions search;
    search.plan.cases = {ours, releases_.end()};
    if (!is_clean(newest) && !narrow_to_clean_end(search.plan.cases)) return without_fix(is_cut_short_);
    // With only two, there is nothing to search.
    std::string first_good = search.plan.cases.back().variant;
    if (search.plan.cases.size() > 2) {
      run_ = stages_.run_stage(search, "bisect", stages_.time_left() * 0.7).id;
      const Bisection& found = search.answer;
      if (found.verdict != BisectVerdict::fixed) return without_fix(!search.finished);
      first_good = found.versions.at(found.changes.at(0).after).name;
    }
    const std::string search_run = run_;
    const Arm fixed = try_release(*std::ranges::find(releases_, first_good, &Case::variant));
    run_ = search_run;
    if (!is_clean(fixed)) return without_fix(false);
    answer_.fixed_in = first_good;
    answer_.release_matters_in = package_.name;
    return done(fmt::format(
        "Already fixed in {} {}: upgrade. It had {}.{}{}{}", package_.name, first_good, no_fault(fixed),
        controlled, first_good == releases_.back().variant ? "" : " " + state,
        damages_heap_ ? " Damage to the heap does not always crash, so check the release's notes too." : ""));
  }

 private:
  /// A command such as `uv run` brings its own environment, and would run the same release each time.
  static std::string wrong_libraries(const Arm& arm) {
    return arm.details.own_libraries.empty() || arm.conditions.libraries.empty()
               ? ""
               : mapping_problem(arm.details.own_libraries, arm.conditions.libraries);
  }
  static bool shows_bug(const Arm& arm) { return arm.faults() > 0 && wrong_libraries(arm).empty(); }

  [[nodiscard]] bool is_clean(const Arm& arm) const {
    const bool crashes =
        std::ranges::any_of(arm.groups, [](const Group& group) { return is_fault(group.ending.outcome); });
    return !crashes && 2 * usable_count(arm).n >= trials_ && wrong_libraries(arm).empty();
  }

  static std::string no_fault(const Arm& arm) {
    const stats::Count count = usable_count(arm);
    return fmt::format("no fault in {}{} (a rate of at most {}, with 95% confidence)",
                       counted(count.n, "run"), arm.spec.options.provoke.empty() ? "" : " with delays",
                       percent(stats::upper_one_sided(count, 0.95)));
  }

  static std::string obstacle(const Arm& arm) {
    if (arm.stop == Stop::skipped) return one_line(arm.reason, 200) + ".";
    if (const std::string problem = wrong_libraries(arm); !problem.empty() && arm.tally.mere_failures() == 0)
      return problem + ".";
    if (arm.groups.empty()) return "";
    return fmt::format("it {}{}{}.", describe(arm.groups[0].ending, arm.conditions),
                       arm.groups[0].ending.message.empty() ? "" : ": ",
                       one_line(arm.groups[0].ending.message, 160));
  }

  Arm try_release(Case spec) {
    spec.schedule = {.trials = trials_,
                     .until_fault = true,
                     .seed = fresh_seed(spec),
                     .spread = spec.schedule.spread,
                     .impatient = true};
    RunCases search;
    search.plan.cases = {spec};
    // A dot in a run's id marks a stage.
    const Run run =
        stages_.run_stage(search, "release-" + join(split(spec.variant, "./"), "-"), stages_.time_left() / 3);
    run_ = run.id;
    return run.arms.at(0);
  }

  /// The first of the range has the bug, and the last tells nothing. What keeps the repro from running in one
  /// release usually does so in all later ones, so this halves the range until its last is clean.
  bool narrow_to_clean_end(std::vector<Case>& range) {
    while (range.size() > 2) {
      const auto middle = range.begin() + (std::ssize(range) / 2);
      const Arm arm = try_release(*middle);
      if (shows_bug(arm)) {
        range.erase(range.begin(), middle);
      } else if (arm.stop == Stop::skipped) {
        range.erase(middle);
      } else {
        range.erase(middle + 1, range.end());
        is_cut_short_ = is_cut_short(arm);
        if (is_cut_short_ || is_clean(arm)) return !is_cut_short_;
      }
    }
    return false;
  }

  /// Which older release brought it, if one of the last few did.
  std::string since(std::vector<Case>::const_iterator ours) {
    BisectVersions search;
    search.plan.cases = {ours - std::min<std::ptrdiff_t>(ours - releases_.cbegin(), 15), ours + 1};
    if (search.plan.cases.size() < 2) return "";
    run_ = stages_.run_stage(search, "bisect", std::min(stages_.time_left() / 2, Seconds(240))).id;
    const Bisection& found = search.answer;
    if (found.verdict == BisectVerdict::introduced) {
      answer_.release_matters_in = package_.name;
      const VersionRow& before = found.versions.at(found.changes.at(0).before);
      return fmt::format(" It came with {}; {} showed it in {} of {}.",
                         found.versions.at(found.changes[0].after).name, before.name, before.faults,
                         counted(before.trials, "run"));
    }
    const auto oldest = std::ranges::find_if(
        found.versions, [](const VersionRow& row) { return row.faults > 0 && row.set_aside.empty(); });
    return oldest == found.versions.end() || oldest->name == ours->variant
               ? ""
               : fmt::format(" It shows as far back as {}.", oldest->name);
  }

  [[nodiscard]] Stage done(const std::string& sentences) const {
    return {StageEnd::done, sentences, run_, sentences};
  }

  TriageStages& stages_;
  TriageAnswer& answer_;
  Package package_;
  std::vector<Case> releases_;
  bool damages_heap_;
  std::int64_t trials_;
  std::string run_;
  bool is_cut_short_ = false;
};

}  // namespace

Stage search_releases(TriageStages& stages, const Arm& arm, const std::vector<Source>& sources,
                      TriageAnswer& answer) {
  const auto suspect = suspected_package(arm, arm.groups.at(0), sources);
  const auto& installed = arm.conditions.packages;
  const auto package = std::ranges::find_if(installed, [&](const Package& one) {
    return suspect && normal_name(one.name) == normal_name(suspect->name);
  });
  if (package == installed.end()) return {StageEnd::no_suspect};
  if (package->manager == "pip" && !package->source.empty()) return {StageEnd::not_from_index, package->name};

  std::vector<Case> releases;
  try {
    releases = cases_for_releases(without_suspect(arm, needed_packages(arm, sources), *package),
                                  {package->manager == "conda", package->name});
  } catch (const Error& error) {
    return {StageEnd::skipped,
            fmt::format("The releases of {} could not be listed: {}.", package->name, error.what())};
  }
  return ReleaseSearch(stages, arm, *package, std::move(releases), answer).run();
}

}  // namespace crashrate
