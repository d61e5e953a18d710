#include "evidence/gather.h"
#include "os/signals.h"
#include "report/conditions.h"
#include "searches/run/run_cases.h"
#include "store/upgrade.h"

namespace crashrate {
namespace {

/// A series, and where its runs are stored. Their libraries would not all fit in memory.
struct StoredSeries {
  Series series;
  Case spec;  ///< The latest, unmasked.
  std::vector<std::pair<RunKey, int>> arms;
};

using AllSeries = std::multimap<std::pair<std::string, std::string>, StoredSeries>;

StoredSeries& series_of(const Arm& arm, AllSeries& all) {
  const std::pair key(label(arm.spec), settings_of(arm));
  const auto [first, end] = all.equal_range(key);
  auto found =
      std::find_if(first, end, [&](const auto& one) { return is_same_case(one.second.spec, arm.spec); });
  if (found == end) found = all.emplace(key, StoredSeries{});
  found->second.spec = arm.spec;
  return found->second;
}

HistoryRun history_run_of(const Run& run, const Arm& arm, double confidence) {
  // A run in which nothing could import says nothing of the fault.
  const std::int64_t faults = arm.faults();
  Estimate rate = estimate({faults, faults + arm.tally.of(Role::clean)}, method_for(arm), confidence);
  if (!has_fair_rate(arm)) rate.rate.reset();
  return {run.id,
          run.started,
          rate,
          arm.tally.finished() - rate.count.n,
          id_of(arm.conditions),
          arm.conditions.driver,
          !arm.details.mixtures.empty(),
          load_search(run)->commit()};
}

void add_changes(const Store& store, StoredSeries& stored) {
  std::vector<stats::Count> counts;
  std::vector<std::size_t> runs;
  for (std::size_t index = 0; const auto& one : stored.series.runs) {
    if (one.faults.count.n > 0) {
      counts.push_back(one.faults.count);
      runs.push_back(index);
    }
    ++index;
  }
  const auto arm_at = [&](std::size_t position) {
    const auto& [key, index] = stored.arms.at(runs.at(position));
    const Run run = store.load_run(key);
    Mask mask = mask_for(store, run);
    const Arm& arm = run.arms.at(index);
    return Arm{.conditions = mask.all(arm.conditions),
               .details = mask.all(ArmDetails{.code = arm.details.code})};
  };
  const auto commit_at = [&](std::size_t position) {
    const auto& commit = stored.series.runs.at(runs.at(position)).commit;
    return commit
               ? Variables{{"commit", fmt::format("{:.10}{}", commit->hash, commit->dirty ? " (dirty)" : "")}}
               : Variables{};
  };
  for (stats::Alarm alarm : stats::find_changes(counts)) {
    const Arm before = arm_at(alarm.earliest - 1);
    const Arm after = arm_at(alarm.latest);
    auto differing = differences(commit_at(alarm.earliest - 1), commit_at(alarm.latest));
    for (const auto& more :
         {differences(before.conditions, after.conditions), code_differences(before, after),
          library_differences(before.conditions, after.conditions)})
      differing.insert(differing.end(), more.begin(), more.end());
    for (auto* position : {&alarm.raised, &alarm.likeliest, &alarm.earliest, &alarm.latest})
      *position = runs.at(*position);
    stored.series.changes.push_back({alarm, std::move(differing)});
  }
}

}  // namespace

History gather_history(const Store& store, const Strings& cases, double confidence) {
  History history{confidence};
  AllSeries all;
  std::set<std::string> names;
  for (const auto& entry : store.runs()) {
    os::throw_if_interrupted();
    if (entry.kind != RunCases::command || is_stage(entry.id)) continue;
    const Run run = store.load_run(entry.key);
    if (!entry.is_from_future()) history.latest_run = run.id;
    for (int index = 0; index < std::ssize(run.arms); ++index) {
      const Arm& arm = run.arms[index];
      const Strings own{arm.spec.name, arm.spec.name + ":" + arm.spec.variant};
      names.insert(own.begin(), own.end());
      if (arm.tally.finished() == 0 ||
          (!cases.empty() && std::ranges::find_first_of(cases, own) == cases.end()))
        continue;
      StoredSeries& stored = series_of(arm, all);
      if (stored.arms.empty()) {
        Mask mask = mask_for(store, run);
        stored.series = {mask.all(arm.spec), settings_of({mask.all(arm.spec), mask.all(arm.conditions)})};
      }
      if (stored.series.spec.origin.empty() && !arm.spec.origin.empty())
        stored.series.spec.origin = mask_for(store, run).text(arm.spec.origin);
      stored.series.runs.push_back(history_run_of(run, arm, confidence));
      stored.arms.emplace_back(entry.key, index);
    }
  }
  for (const auto& name : cases) {
    if (!names.contains(name))
      throw InputError("no run has the case \"{}\"; {}", name, suggest(name, {names.begin(), names.end()}));
  }
  for (auto& [key, stored] : all) {
    add_changes(store, stored);
    history.series.push_back(std::move(stored.series));
  }
  return history;
}

}  // namespace crashrate
