#include "searches/replay/replay.h"

#include "base/pattern.h"
#include "environments/packages.h"
#include "os/processor.h"
#include "report/conditions.h"
#include "report/estimate.h"
#include "report/phrases.h"
#include "searches/untraced.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

const KnownSearch<Replay> known_replay;

std::vector<Difference> differences_from(Conditions theirs, const Run& run) {
  if (run.arms.empty() || run.arms.front().stop == Stop::skipped) return {};
  Conditions ours = run.arms.front().conditions;
  // A replay changes these itself: it matches the reported crash, and its source holds the imports.
  std::tie(theirs.counting, theirs.workload, theirs.imports, theirs.preload) =
      std::tie(ours.counting, ours.workload, ours.imports, ours.preload);
  std::tie(theirs.arguments, theirs.input, theirs.fence) = std::tie(ours.arguments, ours.input, ours.fence);
  // What the trial used of a local project has come along, and is found through PYTHONPATH.
  for (Conditions* side : {&theirs, &ours}) {
    std::erase_if(side->packages, [](const Package& package) { return !project_of(package).empty(); });
    side->variables.erase("PYTHONPATH");
    side->variables.erase("PATH");
    // A bundle has masked the home folder.
    for (auto& package : side->packages) {
      if (contains(package.source, "file://")) package.source.erase(0, package.source.rfind('/') + 1);
    }
  }
  const auto variables = differences(std::exchange(theirs.variables, {}), std::exchange(ours.variables, {}));
  auto all = differences(theirs, ours);
  all.insert(all.end(), variables.begin(), variables.end());
  return all;
}

}  // namespace

std::int64_t trials_to_replay(stats::Count reported) {
  if (reported.k == 0) return std::clamp<std::int64_t>(reported.n, 1, stats::most_passes);
  return stats::passes_needed(stats::clopper_pearson(reported, 0.95));
}

void Replay::check_fix(Campaign& campaign) {
  const auto until_fault = [&](Case spec, const std::string& name, stats::Count reported) {
    spec.schedule = {.trials = trials_to_replay(reported),
                     .until_fault = true,
                     .seed = fresh_seed(plan.cases.at(0)),
                     .impatient = true};
    RunCases stage;
    stage.plan.cases = {spec};
    return stage.carry_out_as_stage(campaign, name).arms.at(0);
  };
  const Reported& reported = plan.reported;
  answer = {};
  static const Pattern not_run("[0-9]+ (skipped|xfailed)");
  const TrialRecord first = campaign.store().load_trial(campaign.stored(), 0, 1).value();
  if (first.ending.outcome == Outcome::failed)
    std::tie(answer.exception, answer.raised) = std::tie(first.ending.exception, first.ending.message);
  if (const auto found = not_run.search(joined(first.output));
      found && kind_of(plan.cases[0].work).unit() == Unit::tests)
    answer.skipped = found->front();
  if (Case spec = plan.cases.at(0); !spec.work.pinned.empty() && reported.unpinned_faults > 0) {
    for (const auto& name : std::exchange(spec.work.pinned, {})) spec.work.env.erase(name);
    const Arm arm = until_fault(spec, "unpinned", {reported.unpinned_faults, reported.unpinned_trials});
    answer.unpinned_trials = arm.tally.trials();
    answer.unpinned_faulted = arm.faults() > 0;
    if (verdict_of(arm) != Verdict::clean) return;
  }
  if (plan.control)
    answer.control_faulted =
        until_fault(*plan.control, "control", {reported.faults, reported.trials}).faults() > 0;
}

bool Replay::has_reproduced(const Run& run) const {
  return plan.reported.faults > 0 && !run.arms.empty() &&
         (run.arms.front().faults() > 0 || answer.unpinned_faulted);
}

/// The bundle's own code crashes here, and the user's is shown to do so less often than was reported.
bool Replay::is_fixed(const Run& run) const {
  const bool has_run = plan.doubt.empty() && answer.skipped.empty() &&
                       (answer.exception.empty() || answer.exception == plan.reported.raised_before);
  return has_run && answer.control_faulted == true && verdict_of(run.arms.at(0)) == Verdict::clean &&
         clean_bound(run.arms[0], run.confidence) <
             stats::clopper_pearson({plan.reported.faults, plan.reported.trials}, run.confidence).lower;
}

bool Replay::search(Campaign& campaign) {
  const bool ended = run_cases(campaign, plan.cases);
  const auto is_clean = [&] {
    return ended && plan.reported.faults > 0 && verdict_of(campaign.run().arms.at(0)) == Verdict::clean;
  };
  if (is_clean() && !plan.cap) check_untraced(campaign, 0);
  if (is_clean()) check_fix(campaign);
  return ended;
}

Strings Replay::summary(const Run& run) const {
  Strings sentences = result_sentences(run);
  const std::string& theirs = plan.reported.conditions.architecture;
  if (!theirs.empty() && theirs != os::processor_name)
    add_to(sentences,
           "The report is from {}, and this machine is {}, which runs other builds of every package and "
           "orders memory in another way.",
           theirs, os::processor_name);
  if (!plan.own.empty()) add_to(sentences, "It used your own {}.", first_few(plan.own));
  if (!plan.doubt.empty()) add_to(sentences, "That says nothing of your sources, since {}.", plan.doubt);
  if (!plan.bundled.empty())
    add_to(
        sentences, "It used the bundle's own copy of {}{}.", first_few(plan.bundled),
        plan.own.empty()
            ? ", so it says nothing of yours; for that, pass --here where yours is installed or checked out"
            : "");
  return sentences;
}

Strings Replay::result_sentences(const Run& run) const {
  const Reported& reported = plan.reported;
  const std::string theirs = fmt::format("The report has {} in {}.", counted(reported.faults, "fault"),
                                         counted(reported.trials, "trial"));
  if (reported.faults == 0 || run.arms.empty() || run.arms.front().tally.trials() == 0) return {theirs};
  if (const Arm& arm = run.arms.front(); arm.tally.mere_failures() == arm.tally.trials()) {
    Strings sentences{
        "Nothing was learnt of the reported crash, because every trial failed before it could show."};
    if (!reported.left_out.empty()) add_to(sentences, "The bundle lacks {}.", first_few(reported.left_out));
    return concat({sentences, refusal_sentences(arm.details.refusals), {theirs}});
  }
  const bool same_signature = std::ranges::any_of(run.arms.front().groups, [&](const Group& group) {
    return contains(reported.signatures, group.ending.signature);
  });
  if (run.arms.front().faults() > 0)
    return {fmt::format("Reproduced: the same {}. {}",
                        same_signature ? "signature appeared" : "bug appeared, though with another signature",
                        theirs)};
  if (answer.unpinned_faulted)
    return {fmt::format(
        "Reproduced: the bug did not show with the report's seeds, but did with others, in trial {}. {}",
        answer.unpinned_trials, theirs)};
  const Arm& arm = run.arms.front();
  Strings sentences{
      fmt::format("{}he reported crash did not appear. Its rate here could still be as high as {}. {}",
                  is_fixed(run) ? "Fixed: t" : "T", percent(clean_bound(arm, run.confidence)), theirs)};
  if (!answer.raised.empty())
    add_to(sentences, "The line that crashed now raises an exception, {}: {}.",
           answer.exception == reported.raised_before ? "as it did before the bug"
                                                      : "which is a fix only if you meant that",
           one_line(answer.raised, 300));
  if (!answer.skipped.empty())
    add_to(sentences, "But the suite says \"{}\", so the test may not have run.", answer.skipped);
  if (answer.unpinned_trials > 0)
    add_to(sentences, "Nor did it in {} with other seeds, where the report has {} in {}.",
           counted(answer.unpinned_trials, "trial"), reported.unpinned_faults, reported.unpinned_trials);
  if (answer.control_faulted)
    sentences.emplace_back(
        *answer.control_faulted
            ? "The bundle's own code still crashes here."
            : "The bundle's own code did not crash here either, so that is no evidence of a fix.");
  return concat({sentences, refusal_sentences(arm.details.refusals)});
}

Document Replay::sections(const Run& run, Detail detail) const {
  return differences_item("From the report to here", differences_from(plan.reported.conditions, run), detail);
}

Json Replay::fields(const Run& run) const {
  const bool is_known = is_fixed(run) || (has_reproduced(run) && !plan.own.empty() && plan.doubt.empty());
  return {{"reproduced", has_reproduced(run)},
          {"fixed", is_known ? Json(is_fixed(run)) : Json()},
          {"own", plan.own},
          {"bundled", plan.bundled},
          {"differences", differences_json(differences_from(plan.reported.conditions, run))}};
}

}  // namespace crashrate
