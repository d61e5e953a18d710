#include <algorithm>
#include <cmath>

#include "searches/run/run_cases.h"

namespace crashrate {
namespace {

bool can_take_more(const Arm& arm) {
  const Schedule& schedule = arm.spec.schedule;
  if (arm.stop == Stop::skipped || arm.stop == Stop::no_progress) return false;
  if (schedule.gate) return arm.details.ruling.verdict == Status::inconclusive;
  return !schedule.until_fault || verdict_of(arm) != Verdict::faults;
}

NextStep next_step_for(const Arm& arm) {
  const Verdict verdict = verdict_of(arm);
  const auto& gate = arm.spec.schedule.gate;
  if (faulted_untraced(arm) && verdict != Verdict::faults && status_of(arm) == Status::failed)
    return {"run it again with --trace off, since the fault showed only so"};
  if (arm.details.cut) return {"run it again with a --timeout that is shorter than the budget"};
  const bool is_open = status_of(arm) == Status::inconclusive;
  if (!is_open && verdict != Verdict::clean) return {};
  if (arm.stop == Stop::no_progress || arm.tally.of(Role::clean) + arm.faults() <= arm.tally.finished() / 2)
    return {"see why most trials neither passed nor faulted, mend that, and start a new run"};
  if (gate && !is_open)
    return {fmt::format("to rule out a rarer fault, run it with a lower --{}", name_of(gate->kind))};
  if (gate)
    return {"to let the gate decide",
            std::max<std::int64_t>(arm.tally.finished(), std::llround(3 / gate->rate))};
  return {"to look for a rarer fault", 9 * arm.tally.finished()};
}

}  // namespace

NextStep next_step_for_cases(const Run& run) {
  std::pair<bool, NextStep> best;
  for (const auto& arm : run.arms) {
    // A case that is undecided matters more than one that is clean.
    const bool is_open = verdict_of(arm) != Verdict::clean;
    if (NextStep step = next_step_for(arm);
        !step.advice.empty() && (best.second.advice.empty() || (is_open && !best.first)))
      best = {is_open, std::move(step)};
  }
  return best.second;
}

void extend_cases(const Run& run, std::int64_t trials, std::vector<Case>& cases) {
  if (std::ranges::none_of(run.arms, can_take_more))
    throw InputError(
        "more trials cannot change this run: each case has been decided, skipped or given up; start a new "
        "run");
  for (std::size_t index = 0; index < run.arms.size(); ++index) {
    const Arm& arm = run.arms[index];
    if (!can_take_more(arm)) continue;
    Schedule& schedule = cases.at(index).schedule;
    const auto planned = schedule.gate ? schedule.trials : planned_trials(arm.spec);
    schedule.trials =
        std::min(most_trials, trials + (is_cut_short(arm) && planned ? *planned : arm.tally.finished()));
    schedule.extended = true;
  }
}

}  // namespace crashrate
