#include "searches/replay/replay.h"

#include "environments/packages.h"
#include "report/conditions.h"
#include "report/estimate.h"
#include "report/phrases.h"
#include "searches/untraced.h"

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
  std::erase_if(theirs.packages, [](const Package& package) { return !project_of(package).empty(); });
  for (Conditions* side : {&theirs, &ours}) {
    side->variables.erase("PYTHONPATH");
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

bool Replay::search(Campaign& campaign) {
  const bool ended = run_cases(campaign, plan.cases);
  if (ended && !plan.cap && plan.reported.faults > 0 &&
      verdict_of(campaign.run().arms.at(0)) == Verdict::clean)
    check_untraced(campaign, 0);
  return ended;
}

Strings Replay::summary(const Run& run) const {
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
  return concat(
      {{fmt::format("The reported crash did not appear. Its rate here could still be as high as {}. {}",
                    percent(clean_bound(run.arms.front(), run.confidence)), theirs)},
       refusal_sentences(run.arms.front().details.refusals)});
}

Document Replay::sections(const Run& run, Detail detail) const {
  return differences_item("From the report to here", differences_from(plan.reported.conditions, run), detail);
}

Json Replay::fields(const Run& run) const {
  const bool faulted = !run.arms.empty() && run.arms.front().faults() > 0;
  return {{"reproduced", faulted && plan.reported.faults > 0},
          {"differences", differences_json(differences_from(plan.reported.conditions, run))}};
}

}  // namespace crashrate
