#include "searches/run/known_crash.h"

#include "store/upgrade.h"

namespace crashrate {
namespace {

bool is_watched(const Case& spec) {
  return is_known_crash(spec) && spec.counting.match.empty() && !spec.schedule.until_fault;
}

struct Settled {
  KnownBugs bugs;
  std::set<RunKey> runs;  ///< Those that showed them.
};

/// The first run with a fault settles the set. After it only `--until-fault` adds to it, so that neither a
/// rerun by hand nor another runner's first night makes a new crash known.
Settled settled_for(const Case& spec, bool traced, std::optional<RunKey> before, const Store& store) {
  std::map<std::pair<RunKey, int>, Case> past;
  bool has_first = false;
  const auto consider = [&](RunKey run, int index, const Arm& arm) {
    // It must have finished, and not itself have failed on a new crash.
    if (arm.stop == Stop::unfinished || !arm.details.ruling.signature.empty() ||
        !is_same_case(arm.spec, spec))
      return;
    const bool alike = !arm.spec.schedule.gate && arm.spec.work.params == spec.work.params &&
                       arm.spec.work.env == spec.work.env;
    if (!alike && !is_watched(arm.spec)) return;
    past.emplace(std::pair(run, index), arm.spec);
    has_first = true;
  };
  store.for_each_arm_with_faults({before, spec.name, spec.variant, traced, false}, consider,
                                 [&] { return has_first; });
  store.for_each_arm_with_faults({before, spec.name, spec.variant, traced, true}, consider, {});

  Settled known;
  for (const auto& [arm, theirs] : past) {
    if (!known.bugs.empty() && !theirs.schedule.until_fault) continue;
    for (const auto& fault : store.faults_of(arm.first, arm.second, theirs)) {
      if (!known.bugs.has(fault.ending)) known.runs.insert(arm.first);
      known.bugs.add(fault.ending);
    }
  }
  return known;
}

}  // namespace

KnownBugs known_bugs(const Campaign& campaign, int arm) {
  const Arm& ours = campaign.run().arms.at(arm);
  if (!is_watched(ours.spec)) return {};
  return settled_for(ours.spec, ours.conditions.options.trace, campaign.key(), campaign.store()).bugs;
}

std::string new_signature(Campaign& campaign, int arm, const KnownBugs& known) {
  if (known.empty()) return "";
  for (const auto& fault :
       campaign.store().faults_of(campaign.stored(), arm, campaign.run().arms[arm].spec)) {
    if (!known.has(fault.ending)) return fault.ending.signature;
  }
  return "";
}

std::set<RunKey> runs_behind_known_crashes(const Store& store) {
  std::set<RunKey> runs;
  std::set<std::tuple<std::string, bool, Variables, Variables>> seen;
  store.for_each_arm([&](RunKey run, int /*index*/, const Arm& arm) {
    const Case& spec = arm.spec;
    const bool traced = arm.conditions.options.trace;
    if (!is_watched(spec) ||
        !seen.emplace(label(spec) + "\n" + spec.origin, traced, spec.work.params, spec.work.env).second)
      return;
    Settled known = settled_for(spec, traced, std::nullopt, store);
    // Without a run that watches the crash, a later prune could not tell that these matter.
    if (!known.runs.empty()) runs.insert(run);
    runs.merge(known.runs);
  });
  return runs;
}

}  // namespace crashrate
