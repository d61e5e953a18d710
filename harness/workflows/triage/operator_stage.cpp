#include "explain/frames.h"
#include "explain/mechanism.h"
#include "fence/fence.h"
#include "workflows/triage/stages.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

bool may_be_in_operator(const Arm& arm) {
  static const Pattern operators("at::_ops::|torch::autograd::generated::");
  const auto is_torch = [](const Library& one) { return one.path.ends_with("/libtorch_python.so"); };
  if (kind_of(arm.spec.work).is_compiled() || !arm.spec.options.provoke.empty() ||
      std::ranges::none_of(arm.conditions.libraries, is_torch))
    return false;
  const Ending& ending = arm.groups.at(0).ending;
  if (ending.outcome == Outcome::failed)
    return ending.exception == "RuntimeError" || ending.exception.starts_with("torch.");
  const Thread* culprit = culprit_of(ending);
  // A thread of torch's pool has no frame of the operator that it works for.
  return ending.outcome == Outcome::gpu_fault ||
         (ending.outcome == Outcome::crashed && ending.phase == Phase::run && culprit != nullptr &&
          (is_callers_thread(*culprit) ? passes_through(*culprit, operators)
                                       : entered_code(*culprit) == "torch"));
}

}  // namespace

std::optional<Stage> TriageStages::reduce_to_operator() {
  const Arm arm = arm_at(answer_.best);
  ReduceOperators search;
  OperatorPlan& plan = search.plan;
  const Case& spec = plan.cases.emplace_back(best_case());
  plan.of_operators = true;
  plan.may_use_values = false;
  plan.known = answer_.best;
  plan.most_device_faults = triage_.plan.most_device_faults;
  if (is_device_fault())
    plan.most_device_faults -= arm.tally.of(Outcome::gpu_fault) + arm.uncounted.of(Outcome::gpu_fault);
  if (!may_be_in_operator(arm) || answer_.has_device_fault || !obstacle_to_fencing(spec.fence).empty() ||
      (is_device_fault() && plan.most_device_faults < 2))
    return std::nullopt;

  const Run run = run_stage(search, "operators", time_left() / 3);
  const Reduction& found = search.answer.reduction;
  Strings summary = search.summary(run);
  if (search.answer.found) summary.push_back(search.local_notes().front());
  if (!found.conclusive) {
    // Statements are reduced next, unless that would fault the GPU.
    return is_device_fault() ? std::optional(Stage{StageEnd::skipped, join(summary, " "), run.id})
                             : std::nullopt;
  }
  answer_.best = answer_.subject = {run.id, found.fresh_arm};
  answer_.script = found.script;
  answer_.script_file = triage_.plan.folder / "minimal.py";
  return Stage{StageEnd::done, join(summary, " "), run.id, summary.front()};
}

}  // namespace crashrate
