#include "searches/run/known_crash.h"

namespace crashrate {
namespace {

bool is_watched(const Case& spec) {
  return is_known_crash(spec) && spec.counting.match.empty() && !spec.schedule.until_fault;
}

struct PastArm {
  RunKey run;
  int index;
  Case spec;
  bool traced;
  bool is_trusted;  ///< It finished, and did not itself fail on a new crash.
};

std::vector<PastArm> arms_before(const Store& store, std::optional<RunKey> run) {
  std::vector<PastArm> arms;
  store.for_each_earlier_arm(run, [&](RunKey key, int index, const Arm& arm) {
    arms.push_back({key, index, arm.spec, arm.conditions.options.trace,
                    arm.stop != Stop::unfinished && arm.details.ruling.signature.empty()});
  });
  return arms;
}

struct Settled {
  KnownBugs bugs;
  std::set<RunKey> runs;  ///< Those that showed them.
};

/// The first run with a fault settles the set. After it only `--until-fault` adds to it, so that neither a
/// rerun by hand nor another runner's first night makes a new crash known.
Settled settled_for(const Case& spec, bool traced, const std::vector<PastArm>& past, const Store& store) {
  Settled known;
  for (const auto& arm : past) {
    if (!arm.is_trusted || arm.traced != traced || !is_same_case(arm.spec, spec)) continue;
    const bool alike = !arm.spec.schedule.gate && arm.spec.work.params == spec.work.params &&
                       arm.spec.work.env == spec.work.env;
    if (!(alike || is_watched(arm.spec)) || !(known.bugs.empty() || arm.spec.schedule.until_fault)) continue;
    for (const auto& fault : store.faults_of(arm.run, arm.index, arm.spec)) {
      if (!known.bugs.has(fault.ending)) known.runs.insert(arm.run);
      known.bugs.add(fault.ending);
    }
  }
  return known;
}

}  // namespace

KnownBugs known_bugs(const Campaign& campaign, int arm) {
  const Arm& ours = campaign.run().arms.at(arm);
  if (!is_watched(ours.spec)) return {};
  const Store& store = campaign.store();
  return settled_for(ours.spec, ours.conditions.options.trace, arms_before(store, campaign.key()), store)
      .bugs;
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
  const auto past = arms_before(store, std::nullopt);
  std::set<RunKey> runs;
  std::set<std::tuple<std::string, bool, Variables, Variables>> seen;
  for (const auto& arm : past) {
    const Case& spec = arm.spec;
    if (!is_watched(spec) ||
        !seen.emplace(label(spec) + "\n" + spec.origin, arm.traced, spec.work.params, spec.work.env).second)
      continue;
    Settled known = settled_for(spec, arm.traced, past, store);
    // Without a run that watches the crash, a later prune could not tell that these matter.
    if (!known.runs.empty()) runs.insert(arm.run);
    runs.merge(known.runs);
  }
  return runs;
}

}  // namespace crashrate
