#include "workflows/replay.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/pattern.h"
#include "environments/packages.h"
#include "environments/requirements.h"
#include "fence/fence.h"
#include "os/scratch.h"
#include "report/phrases.h"
#include "stats/interval.h"

namespace crashrate {
namespace {

/// Enough to see the fault with 99% probability, at the lower bound of its reported rate.
std::int64_t trials_to_replay(const Reported& reported) {
  if (reported.faults == 0) return std::clamp<std::int64_t>(reported.trials, 1, stats::most_passes);
  return stats::passes_needed(stats::clopper_pearson({reported.faults, reported.trials}, 0.95));
}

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
  spec.schedule.trials = trials_to_replay(reported);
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

std::optional<Requirements> requirements_to_replay(const Reported& reported) {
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
  const Environment present = activate({});
  auto installed = installed_packages(present, ask_python(present));
  std::erase_if(installed, [](const Package& package) { return !project_of(package).empty(); });
  if (packages.empty() || differences(packages, installed).empty()) return std::nullopt;

  Strings indexes;
  for (const auto& line : reported.indexes) {
    if (can_be_reached(at_home(line))) indexes.push_back(at_home(line));
  }
  Requirements needs = requirements_for(packages, indexes);
  needs.remarks = remarks;
  return needs;
}

void install_or_do_without(Case& spec, const Notify& notify) {
  try {
    // The user has already agreed to this very list.
    Preparer({notify, [](const std::string&) {}}).prepare(spec);
  } catch (const Unavailable& obstacle) {
    notify(fmt::format("{}\nTrying the present environment instead.", obstacle.what()));
    spec.software.needs.reset();
  }
}

Verification verify_bundle(const fs::path& zip, const Arm& arm, double confidence, const World& world,
                           Listener& listener, std::optional<Seconds> budget) {
  const OpenedBundle bundle = open_bundle(zip);
  const os::ScratchFolder empty;
  Replay search;
  search.plan = {{{case_to_replay(bundle.replay)}}, bundle.replay.reported};
  Case& spec = search.plan.cases.front();
  spec.software.environment = arm.conditions.environment;
  spec.fence = arm.spec.fence;
  spec.fence.fills_caches = false;
  fence_if_possible(spec);
  // The caller's could lead back to the files that the bundle lacks.
  spec.work.env.try_emplace("PYTHONPATH");
  unpack_sources(bundle, empty.path() / "sources", spec);

  Store store = Store::open_or_create(empty.path() / "store");
  Campaign campaign(search.new_run({}, confidence), world, store, listener, budget);
  search.carry_out(campaign);
  const Run run = store.load_run(campaign.stored());
  const Arm& replayed = run.arms.at(0);
  if (replayed.faults() > 0) return {.showed = true};
  const std::string instead =
      fmt::format("{} {}{}", join(search.summary(run), " "), replayed.reason, other_ending(replayed));
  return {.instead = std::string(trim(instead))};
}

}  // namespace crashrate
