#include "searches/run/policies.h"

namespace crashrate {

std::optional<int> RepeatPolicy::next() {
  if (started_ == planned_ || started_ == pause_at_) return std::nullopt;
  ++started_;
  return arm_;
}

void RepeatPolicy::observe(const Observation& trial) {
  // Without a cap, a command that can never reach the fault would run for ever.
  constexpr int patience = 20;
  ++observed_;
  set_aside_in_a_row_ = trial.role == Role::clean ? 0 : set_aside_in_a_row_ + 1;
  impatient_ &=
      trial.role == Role::not_run || (trial.role == Role::other && trial.outcome == Outcome::failed);
  if (until_fault_ && trial.role == Role::fault) {
    stop_ = Stop::first_fault;
  } else if (observed_ == planned_) {
    stop_ = Stop::planned;
  } else if ((!planned_ && set_aside_in_a_row_ == patience) || (impatient_ && observed_ == 3)) {
    stop_ = Stop::no_progress;
  }
}

GatePolicy::GatePolicy(int arm, const Case& spec, double confidence, std::int64_t rivals, KnownBugs known)
    : arm_(arm), cap_(spec.schedule.trials), known_(std::move(known)) {
  const Gate gate = spec.schedule.gate.value();
  if (gate.kind == GateKind::tolerate) tolerance_.emplace(gate.rate, confidence, rivals);
  most_usable_ = tolerance_ ? tolerance_->most_trials() : stats::clean_trials_needed(gate.rate, confidence);
  if (tolerance_ && spec.schedule.extended) most_usable_ = most_trials;
}

std::optional<int> GatePolicy::next() {
  if (started_ == cap_ || started_ >= most_usable_ + limit_.set_aside()) return std::nullopt;
  ++started_;
  return arm_;
}

const Group* GatePolicy::new_crash_in(const Observation& trial) const {
  const auto found = std::ranges::find_if(trial.groups, [&](const Group& group) {
    if (group.role == Role::fault) return !known_.empty() && !known_.has(group.ending);
    return group.role == Role::other && is_fault(group.ending.outcome);
  });
  return tolerance_ && found != trial.groups.end() ? &*found : nullptr;
}

Status GatePolicy::weigh() const {
  const stats::Count count{faults_, limit_.usable()};
  if (tolerance_ ? tolerance_->fails(count) : count.k > 0) return Status::failed;
  const bool passes = tolerance_ ? tolerance_->passes(count) : count.n == most_usable_;
  return passes ? Status::passed : Status::inconclusive;
}

void GatePolicy::observe(const Observation& trial) {
  limit_.add(trial.role == Role::fault || trial.role == Role::clean);
  faults_ += trial.role == Role::fault ? 1 : 0;
  const Group* crash = new_crash_in(trial);
  result_ = crash != nullptr ? GateResult{Status::failed, crash->ending.signature} : GateResult{weigh()};

  if (result_.verdict != Status::inconclusive || limit_.usable() == most_usable_ ||
      limit_.usable() + limit_.set_aside() == cap_) {
    const Stop exact = faults_ > 0 ? Stop::first_fault : Stop::planned;
    stop_ = tolerance_ ? Stop::adaptive : exact;
  } else if (limit_.is_reached()) {
    stop_ = Stop::no_progress;
  }
}

}  // namespace crashrate
