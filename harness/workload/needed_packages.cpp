#include "workload/needed_packages.h"

#include <algorithm>
#include <set>

#include "base/pattern.h"
#include "explain/cause.h"
#include "explain/frames.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

std::set<std::string> modules_named_by(const Arm& arm, const std::vector<Source>& sources) {
  static const Pattern import(
      R"((^|[;"])[[:blank:]]*(from +([A-Za-z0-9_]+)[A-Za-z0-9_.]* +import|import +([A-Za-z0-9_., ]+)))");
  Strings names = kind_of(arm.spec.work).modules(arm.spec.work);
  Strings texts = arm.spec.work.command;
  for (const auto& source : sources) {
    if (kind_of({.source = source.path}).runs_python({})) texts.push_back(source.text);
  }
  for (const auto& text : texts) {
    std::ignore = import.replace(text, [&](const Strings& found) {
      for (const auto& part : split(found[3] + found[4], ","))
        names.push_back(part.substr(0, part.find(" as ")));
      return "";
    });
  }
  if (arm.conditions.built_with.contains("torch")) names.emplace_back("torch");
  std::set<std::string> modules;
  for (const auto& name : names) modules.emplace(trim(name.substr(0, name.find('.'))));
  return modules;
}

std::set<std::string> imported_packages(const Arm& arm, const std::vector<Source>& sources) {
  const Conditions& conditions = arm.conditions;
  std::set<std::string> names;
  for (const auto& module : modules_named_by(arm, sources)) {
    const std::string name = normal_name(module);
    for (const auto& package : conditions.packages) {
      if (contains(Strings{name, "python-" + name, "pytest-" + name}, normal_name(package.name)))
        names.insert(normal_name(package.name));
    }
    // A module's name need not be its package's.
    for (const auto& library : conditions.libraries) {
      const bool is_in_module = contains(library.path, "-packages/" + module + "/") ||
                                contains(library.path, "-packages/" + module + ".cpython");
      if (const auto owner = is_in_module ? package_of(library.path, conditions) : std::nullopt)
        names.insert(normal_name(owner->name));
    }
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
  if (const auto& diagnosis = arm.details.diagnosis;
      diagnosis && diagnosis->culprit && diagnosis->bug == group.bug)
    return package_of(diagnosis->culprit->path, arm.conditions);
  auto on_stack = package_of(group.ending, arm.conditions);
  const auto cause = cause_of(arm, group);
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
