#include "workflows/verify.h"

#include <set>

#include "base/pattern.h"
#include "environments/checkout.h"
#include "environments/environment_cache.h"
#include "environments/packages.h"
#include "os/cache.h"
#include "os/scratch.h"
#include "os/variables.h"
#include "report/phrases.h"
#include "workflows/replay.h"
#include "workload/needed_packages.h"

namespace crashrate {
namespace {

/// Where the files are that a stranger would not have.
Strings users_folders(const Arm& arm) {
  const Case spec = where_built(arm.spec);
  std::set<std::string> folders{home_folder(spec), os::repository_holding(home_folder(spec))};
  if (spec.software.build) folders.insert(spec.software.build->folder);
  if (spec.software.checkout) folders.insert(spec.software.checkout->repository);
  for (const auto& package : arm.conditions.packages) folders.insert(project_of(package));
  for (const auto& source : arm.details.sources) folders.insert(fs::path(source.path).parent_path());
  for (const auto& entry : split(os::lookup(arm.conditions.variables, "PYTHONPATH"), ":"))
    folders.insert(fs::weakly_canonical(home_folder(spec) / entry));
  std::erase_if(folders, [](const fs::path& folder) { return !folder.has_relative_path(); });
  return {folders.begin(), folders.end()};
}

/// A home folder or a project also holds environments, and hidden folders of tools and caches.
bool is_users(const fs::path& file, const Strings& folders) {
  return prefix_holding(file).empty() && std::ranges::any_of(folders, [&](const std::string& folder) {
           const bool is_cached =
               os::is_within(file, os::cache_root()) && !os::is_within(folder, os::cache_root());
           return os::is_within(file, folder) && !is_cached &&
                  !contains("/" + file.lexically_relative(folder).parent_path().string(), "/.");
         });
}

/// Leaves a trial only the variables that any machine has, and those of its case and its environment.
void take_away_users_variables(const Case& spec, Launch& launch) {
  static const Pattern of_machine(
      "^(PATH|HOME|USER|LOGNAME|LANG|LC_.*|TZ|TMPDIR|PWD|LD_LIBRARY_PATH|.*_VISIBLE_DEVICES|CUDA_(HOME|PATH)|"
      "VIRTUAL_ENV|CONDA_.*|PYENV_.*)$");
  for (const auto& [name, value] : os::current_variables()) {
    if (!of_machine.found_in(name) && !spec.work.env.contains(name) &&
        os::lookup(launch.environment, name) == value)
      launch.environment.erase(name);
  }
}

Verification replay_in(const Software& software, const OpenedBundle& bundle, const Arm& arm,
                       const Verifier& verifier) {
  const os::ScratchFolder empty;
  Replay search;
  search.plan.reported = bundle.replay.reported;
  Case& spec = search.plan.cases.emplace_back(case_to_replay(bundle.replay));
  std::tie(spec.software.environment, spec.software.needs) = std::tie(software.environment, software.needs);
  spec.fence = arm.spec.fence;
  spec.fence.fills_caches = false;
  fence_if_possible(spec);
  spec.work.env.try_emplace("PYTHONPATH");
  unpack_sources(bundle, empty.path(), spec);

  const Strings folders = users_folders(arm);
  World world = verifier.world;
  world.prepare = [&](const Case& one) {
    Prepared prepared = verifier.world.prepare(one);
    take_away_users_variables(one, prepared.launch);
    prepared.launch.project = concat({prepared.launch.project, folders});
    return prepared;
  };
  Store store = Store::open_or_create(empty.path() / "store");
  Campaign campaign(search.new_run({}, verifier.confidence), world, store, verifier.listener,
                    verifier.budget);
  search.carry_out(campaign);
  const Run run = store.load_run(campaign.stored());
  const Arm& replayed = run.arms.at(0);
  if (replayed.faults() == 0)
    return {.instead = std::string(trim(fmt::format("{} {}{}", join(search.summary(run), " "),
                                                    replayed.reason, other_ending(replayed))))};

  Strings theirs;
  for (const auto& [path, digest] : replayed.details.code) {
    if (!os::is_within(path, fs::canonical(empty.path())) && is_users(path, folders)) theirs.push_back(path);
  }
  if (!theirs.empty())
    return {.instead = fmt::format("It showed only by reading {}, which a stranger would not have.",
                                   first_few(theirs, 3))};
  const std::string& failure = replayed.details.built.failure;
  if (!failure.empty())
    return {true, fmt::format(", with its own binaries since its build failed ({})", failure), "", true};
  return {true, spec.software.build ? ", built from its sources" : ""};
}

}  // namespace

Verification verify_bundle(const fs::path& zip, const Arm& arm, const Verifier& verifier) {
  const OpenedBundle bundle = open_bundle(zip);
  const Software own{.environment = arm.conditions.environment};
  if (arm.conditions.packages.empty()) return replay_in(own, bundle, arm, verifier);

  // What shows the bug with no package at all does not need them installed to prove it.
  const Requirements exact = requirements_in(bundle.replay.reported);
  std::vector<Requirements> choices{exact};
  const auto is_local = [](const Package& package) { return !project_of(package).empty(); };
  if (exact.conda.empty() && !exact.pip.empty() &&

      std::ranges::all_of(needed_packages(arm, bundle.sources), is_local))
    choices.insert(choices.begin(), {.python = exact.python, .pip_is_complete = true});

  Verification result;
  try {
    for (const auto& needs : choices) {
      const HeldEnvironment held = hold_environment(needs, "the bundle", verifier.dialogue);
      result = replay_in({.needs = needs}, bundle, arm, verifier);
      result.checked += ", in an environment built from the bundle alone";
      if (result.showed && !result.used_binaries) break;
    }
  } catch (const Unavailable& obstacle) {
    result = replay_in(own, bundle, arm, verifier);
    result.checked +=
        fmt::format(", but in the run's own environment, so its list of packages is not checked ({})",
                    one_line(obstacle.what(), 200));
  }
  return result;
}

}  // namespace crashrate
