#include "evidence/gather.h"

#include "environments/checkout.h"
#include "environments/environment.h"
#include "evidence/issue.h"
#include "evidence/project.h"
#include "explain/blame.h"
#include "os/command.h"
#include "os/files.h"
#include "searches/run/run_cases.h"
#include "workload/needed_packages.h"

namespace crashrate {
namespace {

std::optional<Arm> untraced_twin(const Store& store, const Arm& traced) {
  std::optional<std::pair<RunKey, int>> latest;
  store.for_each_earlier_arm(
      std::nullopt, traced.conditions.workload, [&](RunKey run, int index, const Arm& other) {
        if (other.conditions.options.trace) return;
        if (differing_settings(traced.conditions, other.conditions) == Strings{"trace"} &&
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

/// The other cases of a night are nothing to the reader of this one's report. Its other variants are, unless
/// one was chosen.
void leave_out_other_cases(bool keeps_variants, Evidence& evidence) {
  Run& run = evidence.run;
  const Case subject = evidence.arm().spec;
  const auto search = load_search(run);
  const bool has_cases = run.search.kind == RunCases::command;
  std::vector<Arm> kept;
  for (int index = 0; index < std::ssize(run.arms); ++index) {
    const Case& spec = run.arms[index].spec;
    const bool is_variant = keeps_variants && spec.name == subject.name && spec.origin == subject.origin;
    if (has_cases && index != evidence.subject && !is_variant) continue;
    kept.push_back(run.arms[index]);
    evidence.stored_arms.push_back(index);
  }
  evidence.subject = static_cast<int>(std::ranges::find(evidence.stored_arms, evidence.subject) -
                                      evidence.stored_arms.begin());
  run.arms = std::move(kept);
  if (has_cases) search->shared().cases.clear();
  search->shared().slurm.reset();
  if (auto* night = dynamic_cast<RunCases*>(search.get())) night->plan.flags.clear();
  run.search = search->stored();
}

Evidence gather_arm(const Store& store, const Run& run, int subject, bool is_chosen, Mask& mask,
                    const FileChoice& choice) {
  const RunKey key = store.key_of(run.id).value();
  const Arm& arm = run.arms.at(subject);
  Evidence evidence{run, subject};
  const auto& checkout = arm.spec.software.checkout;
  const auto whole = store.key_of(split(run.id, ".").at(0));
  evidence.commit = checkout
                        ? Revision{checkout->commit}
                        : load_search(is_stage(run.id) && whole ? store.load_run(*whole) : run)->commit();
  store.for_each_trial(key, subject, [&](const StoredTrial& trial) {
    if (trial.counted) evidence.marks.push_back({trial.record.ending.outcome, trial.role == Role::fault});
  });
  if (const Group* group = leading_group(arm))
    evidence.example = store.load_trial(key, subject, group->first_trial).value();
  const auto used =
      evidence.example ? std::exchange(evidence.example->ending.used, std::nullopt) : std::nullopt;
  if (arm.stop != Stop::once)
    evidence.repro = make_repro(arm, used, store.files_folder(run.id) / used_files_folder, choice, mask);
  // Where a reduced script lay or ran is nothing to its reader.
  if (const Workload& work = arm.spec.work;
      !work.place.empty() || os::is_within(work.source, store.files_folder(run.id))) {
    if (!work.place.empty()) mask.shorten(work.place);
    mask.shorten(work.source);
  }
  if (arm.spec.software.checkout) mask.shorten_all_in(checkout_folder(*arm.spec.software.checkout));
  if (evidence.example) evidence.example = mask.all(*evidence.example);
  if (const auto twin = arm.conditions.options.trace ? untraced_twin(store, arm) : std::nullopt)
    evidence.untraced = masked(*twin, mask);
  auto sources = evidence.repro.sources;
  sources.insert(sources.end(), evidence.repro.files.begin(), evidence.repro.files.end());
  evidence.needed = needed_packages(arm, sources);
  for (auto& package : evidence.needed) package.source = mask.code(package.source);
  if (const Group* group = leading_group(arm)) {
    evidence.package = suspected_package(arm, *group, sources);
    evidence.is_blamed = blame_of(arm, *group).party == Party::package;
    evidence.project = mask.text(project_at_fault(arm, *group));
    evidence.faulting_lines = mask.code(faulting_lines(arm, *group));
  }
  if (!evidence.project.empty()) evidence.package.reset();
  if (evidence.package) evidence.tracker = tracker_of(*evidence.package, arm.conditions);
  if (evidence.is_for_pytorch()) evidence.collect_env = mask.text(collect_env_for(arm.conditions));

  leave_out_other_cases(!is_chosen, evidence);
  evidence.run = masked(evidence.run, mask);
  evidence.masked = mask.masked();
  return evidence;
}

}  // namespace

Evidence gather(const Store& store, const Run& run, std::optional<int> chosen, Mask& mask,
                const FileChoice& choice) {
  const auto search = load_search(run);
  const auto lead = search->lead();
  if (!lead || chosen || lead->subject.run.empty())
    return gather_arm(store, run, chosen.value_or(search->subject(run)), chosen.has_value(), mask, choice);

  const auto& [id, index] = lead->subject;
  Run stage = store.load_run(id);
  lead->add_evidence(stage.arms.at(index));
  Evidence evidence = gather_arm(store, stage, index, true, mask, choice);
  evidence.findings = mask.all(lead->findings);
  evidence.diffstat = mask.text(lead->diffstat);
  evidence.raised_before = lead->raised_before;
  evidence.unpinned = lead->unpinned;
  return evidence;
}

}  // namespace crashrate
