#include "workload/needed_packages.h"

#include <algorithm>
#include <set>

#include "explain/blame.h"
#include "explain/frames.h"
#include "explain/own_code.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

std::set<std::string> imported_packages(const Arm& arm, const std::vector<Source>& sources) {
  Strings modules = kind_of(arm.spec.work).modules(arm.spec.work);
  for (const auto& word : arm.spec.work.command) modules = concat({modules, modules_imported_by(word)});
  const std::string build = arm.spec.software.build.value_or(Build{}).command;
  // Otherwise pip fetches what it needs to run a setup.py.
  const bool builds_with_environment = contains(build, "setup.py") || contains(build, "no-build-isolation");
  if (builds_with_environment) modules = concat({modules, {"setuptools", "wheel"}});
  for (const auto& source : sources) {
    const bool is_pips = fs::path(source.path).filename() == "setup.py" && !builds_with_environment;
    if (!is_pips && kind_of({.source = source.path}).runs_python({}))
      modules = concat({modules, modules_imported_by(source.text)});
  }
  if (arm.conditions.built_with.contains("torch")) modules.emplace_back("torch");
  std::set<std::string> names;
  for (const auto& module : modules) {
    if (const auto package = package_of_module(module.substr(0, module.find('.')), arm.conditions))
      names.insert(normal_name(package->name));
  }
  names.erase("python");
  return names;
}

}  // namespace

std::vector<Package> needed_packages(const Arm& arm, const std::vector<Source>& sources) {
  const Conditions& conditions = arm.conditions;
  std::set<std::string> names = imported_packages(arm, sources);
  const Thread* culprit = arm.groups.empty() ? nullptr : culprit_of(arm.groups.front().ending);
  for (const auto& frame : culprit == nullptr ? std::vector<Frame>{} : own_frames(culprit->frames)) {
    if (const auto owner = package_of(frame.path, conditions)) names.insert(normal_name(owner->name));
  }
  // A crash often needs the release of NumPy or the like that came with them.
  std::set<std::string> mapped;
  for (const auto& library : conditions.libraries) {
    if (library.package && library.package->manager == "pip")
      mapped.insert(normal_name(library.package->name));
  }
  if (mapped.size() <= 5) names.merge(mapped);
  std::vector<Package> needed;
  std::ranges::copy_if(conditions.packages, std::back_inserter(needed), [&](const Package& package) {
    return package.name != "python" && names.contains(normal_name(package.name));
  });
  return needed;
}

std::optional<InstalledPackage> suspected_package(const Arm& arm, const Group& group,
                                                  const std::vector<Source>& sources) {
  if (const Blame blame = blame_of(arm, group); blame.party != Party::unknown) return blame.package;
  if (!group.ending.exception.empty() && group.ending.outcome == Outcome::failed)
    return python_author(group.ending, {}, {}, arm.conditions).package;
  if (const Diagnosis* diagnosis = diagnosis_of(arm, group); diagnosis != nullptr && diagnosis->culprit)
    return package_of(diagnosis->culprit->path, arm.conditions);
  auto on_stack = package_of(group.ending, arm.conditions);
  const auto cause = cause_of(arm, group);
  if (cause && cause->kind == CauseKind::crash_in_test_report) return std::nullopt;
  if (!cause || !cause->stack_is_victim) return on_stack;
  const auto imported = imported_packages(arm, sources);
  const auto only = std::ranges::find_if(arm.conditions.packages, [&](const Package& one) {
    return imported == std::set{normal_name(one.name)};
  });

  return only == arm.conditions.packages.end()
             ? std::nullopt
             : std::optional(InstalledPackage{only->name, only->version, only->manager});
}

}  // namespace crashrate
