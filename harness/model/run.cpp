#include "model/run.h"

#include <csignal>

namespace crashrate {

namespace {

bool has_open_gate(const Arm& arm) {
  return arm.spec.schedule.gate && arm.details.ruling.verdict == Status::inconclusive;
}

}  // namespace

void Tally::add(Outcome outcome, int signal, Role role, std::int64_t count) {
  outcomes_.at(static_cast<std::size_t>(outcome)) += count;
  roles_.at(static_cast<std::size_t>(role)) += count;
  finished_ += count;
  if (outcome == Outcome::failed && role != Role::fault && role != Role::clean) mere_failures_ += count;
  if (signal == SIGSEGV && is_fault(outcome)) exit_139_ += count;
}

bool is_unchecked(const Arm& arm) {
  return arm.details.usual_output && !arm.details.usual_output->problem.empty();
}

bool faulted_untraced(const Arm& arm) {
  return arm.details.untraced && arm.details.untraced->faults > 0;
}

Verdict verdict_of(const Arm& arm) {
  const Tally& tally = arm.tally;
  if (tally.of(Role::fault) > 0) return Verdict::faults;
  if (tally.of(Role::other) > 0) return Verdict::failed;
  if (is_unchecked(arm)) return Verdict::inconclusive;
  if (arm.stop == Stop::skipped || (tally.finished() > 0 && tally.trials() == 0)) return Verdict::skipped;
  const bool gave_up = is_cut_short(arm) || arm.stop == Stop::no_progress || has_open_gate(arm);
  const bool mostly_not_run = tally.of(Role::not_run) > tally.trials();
  const bool hides_fault =
      (arm.uncounted.of(Role::fault) > 0 && arm.details.ruling.verdict != Status::passed) ||
      faulted_untraced(arm) || arm.details.cut;
  return gave_up || mostly_not_run || tally.of(Role::clean) == 0 || hides_fault ? Verdict::inconclusive
                                                                                : Verdict::clean;
}

bool has_surprise(const Arm& arm) {
  const auto seen = [&](Role role) { return arm.tally.of(role) + arm.uncounted.of(role) > 0; };
  return seen(Role::other) || contains(arm.groups, Role::other, &Group::role) ||
         (!is_known_crash(arm.spec) && (seen(Role::fault) || faulted_untraced(arm)));
}

Status status_of(const Arm& arm) {
  const Verdict verdict = verdict_of(arm);
  if (verdict == Verdict::skipped) return Status::skipped;
  if (has_surprise(arm) || arm.details.ruling.verdict == Status::failed) return Status::failed;
  const bool open = arm.spec.schedule.gate ? has_open_gate(arm) : verdict == Verdict::inconclusive;
  return open || arm.details.cut || is_unchecked(arm) ? Status::inconclusive : Status::passed;
}

const Group* surprising_group(const Arm& arm) {
  if (status_of(arm) != Status::failed || arm.groups.empty()) return nullptr;
  const auto rank = [&](const Group& group) {
    const bool unwanted = group.role == Role::fault && !is_known_crash(arm.spec);
    return std::tuple(group.ending.signature == arm.details.ruling.signature, unwanted,
                      group.role == Role::other);
  };
  return &*std::ranges::max_element(arm.groups, {}, rank);
}

const Diagnosis* diagnosis_of(const Arm& arm, const Group& group) {
  const auto& diagnosis = arm.details.diagnosis;
  return diagnosis && diagnosis->bug == group.bug ? &*diagnosis : nullptr;
}

bool has_skips(const Arm& arm) {
  const bool showed_nothing = arm.stop != Stop::unfinished && status_of(arm) == Status::inconclusive &&
                              (arm.details.cut || arm.tally.of(Role::clean) + arm.faults() == 0);
  return arm.stop == Stop::skipped || arm.tally.of(Role::not_run) > 0 || showed_nothing;
}

std::int64_t trials_in(const Run& run) {
  std::int64_t trials = 0;
  for (const auto& arm : run.arms) trials += arm.tally.finished() + arm.uncounted.finished();
  return trials;
}

bool is_cut_short(const Arm& arm) {
  // For an arm with neither a planned number of trials nor a gate, the time budget is the planned end.
  return arm.stop == Stop::unfinished || arm.stop == Stop::stalled ||
         (arm.stop == Stop::time_budget && (planned_trials(arm.spec) || arm.spec.schedule.gate));
}

}  // namespace crashrate
