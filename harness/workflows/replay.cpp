#include "workflows/replay.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/pattern.h"
#include "environments/packages.h"
#include "environments/requirements.h"
#include "fence/fence.h"

namespace crashrate {
namespace {

/// Whether it is not the address of a local file, or else that file is here.
bool can_be_reached(const std::string& address) {
  static const Pattern local(R"(file://[^@ ]*)");
  const auto found = local.search(address);
  std::error_code ignored;
  return !found || exists(local_path_in(found->front()), ignored);
}

}  // namespace

Case case_to_replay(const BundledCase& replay) {
  const Reported& reported = replay.reported;
  Case spec = replay.spec;
  spec.schedule.trials = trials_to_replay({reported.faults, reported.trials});
  spec.schedule.until_fault = reported.faults > 0;
  spec.schedule.impatient = true;
  for (auto* words : {&spec.work.command, &spec.work.arguments}) {
    for (auto& word : *words) {
      if (word.starts_with("~/")) word.replace(0, 1, own_identity().home);
    }
  }
  spec.counting.expect = reported.faults > 0 ? Expect::faults : Expect::clean;
  return spec;
}

void fence_if_possible(Case& spec) {
  spec.fence.is_up = spec.fence.is_wanted && obstacle_to_fencing(spec.fence).empty();
}

Requirements requirements_in(const Reported& reported) {
  const auto at_home = [](const std::string& address) {
    return boost::replace_first_copy(address, "file://~", file_address(own_identity().home));
  };
  std::vector<Package> packages;
  Strings remarks;
  for (Package package : reported.conditions.packages) {
    package.source = at_home(package.source);
    if (!project_of(package).empty()) continue;
    if (can_be_reached(package.source)) {
      packages.push_back(package);
    } else {
      // A package of that name on an index might be anyone's.
      add_to(remarks, "{} is left out: it came from {}, which is not here.", package.name, package.source);
    }
  }
  Strings indexes;
  for (const auto& line : reported.indexes) {
    if (can_be_reached(at_home(line))) indexes.push_back(at_home(line));
  }
  Requirements needs = requirements_for(packages, indexes);
  needs.remarks = remarks;
  return needs;
}

std::optional<Requirements> requirements_to_replay(const Reported& reported) {
  const Environment present = activate({});
  auto installed = installed_packages(present, ask_python(present));
  std::erase_if(installed, [](const Package& package) { return !project_of(package).empty(); });
  const Requirements needs = requirements_in(reported);
  const Requirements has = requirements_for(installed);
  const auto pins = [](const Requirements& one) {
    Strings all = concat({one.conda, one.pip, {one.python}});
    std::erase_if(all, [](const std::string& line) { return line.starts_with("--"); });
    return all;
  };
  return reported.conditions.packages.empty() || pins(needs) == pins(has) ? std::nullopt
                                                                          : std::optional(needs);
}

void install_or_do_without(Case& spec, const Notify& notify) {
  try {
    // The user has already agreed to this very list.
    Preparer preparer({notify, [](const std::string&) {}});
    preparer.check(spec);
    preparer.environment_for(spec);
  } catch (const Unavailable& obstacle) {
    notify(fmt::format("{}\nTrying the present environment instead.", obstacle.what()));
    spec.software.needs.reset();
  }
}

}  // namespace crashrate
