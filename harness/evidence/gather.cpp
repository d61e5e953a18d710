#include "evidence/gather.h"

#include "base/pattern.h"
#include "environments/environment.h"
#include "evidence/versions.h"
#include "explain/needed_packages.h"
#include "os/command.h"
#include "os/files.h"

namespace crashrate {
namespace {

std::optional<Arm> untraced_twin(const Store& store, const Arm& traced) {
  std::optional<std::pair<RunKey, int>> latest;
  store.for_each_earlier_arm(
      std::nullopt, traced.conditions.workload, [&](RunKey run, int index, const Arm& other) {
        if (other.conditions.options.trace) return;
        if (differing_settings(traced.conditions, other.conditions) == Words{"trace"} &&
            store.last_trial(run, index).number > 0)
          latest = {run, index};
      });
  return latest ? std::optional(store.load_run(latest->first).arms.at(latest->second)) : std::nullopt;
}

/// Its failure is reported in its place.
std::string collect_env_for(const Conditions& conditions) {
  const auto torch = std::ranges::find_if(
      conditions.packages, [](const Package& one) { return one.name == "torch" || one.name == "pytorch"; });
  if (torch == conditions.packages.end()) return "";
  try {
    const Environment environment = activate(conditions.environment);
    const auto result = os::run_command(
        {{python_of(environment), "-m", "torch.utils.collect_env"}, environment.variables, Seconds(120)});
    if (!result.succeeded()) return "collect_env failed: " + result.failure;
    return contains(result.out, "PyTorch version: " + torch->version)
               ? result.out
               : "collect_env is left out: torch has changed since the run.";
  } catch (const Error& error) {
    return std::string("collect_env could not run: ") + error.what();
  }
}

Arm masked_arm(Arm arm, Mask& mask) {
  arm.spec = mask.all(arm.spec);
  arm.conditions = mask.all(arm.conditions);
  for (auto& package : arm.conditions.packages) package.source = mask.code(package.source);
  arm.details.sources.clear();
  arm.details.own_libraries.clear();
  arm.details.code.clear();
  arm.details = mask.all(arm.details);
  arm.reason = mask.text(arm.reason);
  for (auto& group : arm.groups) group.ending = mask.all(group.ending);
  for (auto& place : arm.places) {
    place.node = mask.node(place.node);
    place.gpu = place.gpu.substr(0, 8);
  }
  return arm;
}

}  // namespace

Mask mask_for(const Run& run, MaskChoice choice) {
  static const Pattern flag_with_value("^([^=]+)=(.*)$");
  if (const auto plan = run.search.kind == Triage::command ? std::optional(AnySearch(run).as<Triage>()->plan)
                                                           : std::nullopt)
    choice = {concat({choice.mask, plan->mask}), concat({choice.keep, plan->keep})};
  Mask mask(own_identity(), std::move(choice));
  for (const auto& arm : run.arms) {
    for (const auto& place : arm.places) mask.node(place.node);
    for (const auto* table : {&arm.spec.work.env, &arm.spec.work.params}) {
      for (const auto& [name, value] : *table) mask.learn(name, value);
    }
    for (std::string before; const auto& word : concat({arm.spec.work.command, arm.spec.work.arguments})) {
      for (const auto& piece : concat({{word}, split(word, " \t\n;")})) {
        if (const auto parts = flag_with_value.search(piece)) mask.learn(parts->at(1), parts->at(2));
      }
      if (before.starts_with('-')) mask.learn(before, word);
      before = word;
    }
  }
  return mask;
}

namespace {

Evidence gather_arm(const Store& store, const Run& run, int subject, Mask& mask, const FileChoice& choice) {
  const RunKey key = store.key_of(run.id).value();
  const Arm& arm = run.arms.at(subject);
  Evidence evidence{run, subject};
  store.for_each_trial(key, subject, [&](const StoredTrial& trial) {
    if (trial.counted) evidence.marks.push_back({trial.record.ending.outcome, trial.role == Role::fault});
  });
  if (const Group* group = leading_group(arm))
    evidence.example = store.load_trial(key, subject, group->first_trial).value();
  const auto used =
      evidence.example ? std::exchange(evidence.example->ending.used, std::nullopt) : std::nullopt;
  evidence.repro = make_repro(arm, used, store.files_folder(run.id) / used_files_folder, choice, mask);
  // A reduced script ran in the store, which is nothing to its reader.
  for (const auto& folder : {home_folder(arm.spec), arm.spec.work.source.parent_path()}) {
    if (os::is_within(folder, store.files_folder(split(run.id, ".").at(0)))) mask.start_paths_at(folder);
  }
  if (evidence.example) evidence.example = mask.all(*evidence.example);
  if (const auto twin = arm.conditions.options.trace ? untraced_twin(store, arm) : std::nullopt)
    evidence.untraced = masked_arm(*twin, mask);
  auto sources = evidence.repro.sources;
  sources.insert(sources.end(), evidence.repro.files.begin(), evidence.repro.files.end());
  evidence.needed = needed_packages(arm, sources);
  for (auto& package : evidence.needed) package.source = mask.code(package.source);
  if (const Group* group = leading_group(arm)) evidence.package = suspected_package(arm, *group, sources);
  if (evidence.package) evidence.tracker = tracker_of(*evidence.package, arm.conditions);
  if (evidence.is_for_pytorch()) evidence.collect_env = mask.text(collect_env_for(arm.conditions));

  for (auto& one : evidence.run.arms) one = masked_arm(one, mask);
  evidence.run.command_line = mask.all(run.command_line);
  AnySearch search(run);
  search->shared().slurm.reset();
  const StoredSearch stored = search->stored();
  const auto masked = [&](const std::string& json) {
    return to_text(mask.all(from_text<nlohmann::json>(json)));
  };
  evidence.run.search = {stored.kind, masked(stored.plan), masked(stored.answer)};
  evidence.masked = mask.masked();
  return evidence;
}

}  // namespace

Evidence gather(const Store& store, const Run& run, std::optional<int> chosen, Mask& mask,
                const FileChoice& choice) {
  const AnySearch search(run);
  const Triage* triage = search.as<Triage>();
  if (triage == nullptr || chosen || triage->answer.subject.run.empty())
    return gather_arm(store, run, chosen.value_or(search->subject(run)), mask, choice);

  const auto& [id, index] = triage->answer.subject;
  Run stage = store.load_run(store.key_of(id).value());
  triage->answer.add_diagnosis(stage.arms.at(index));
  Evidence evidence = gather_arm(store, stage, index, mask, choice);
  evidence.findings = mask.all(triage->findings());
  return evidence;
}

}  // namespace crashrate
