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
    : arm_(arm), is_known_crash_(is_known_crash(spec)), cap_(spec.schedule.trials), known_(std::move(known)) {
  const Gate gate = spec.schedule.gate.value();
  if (gate.kind == GateKind::tolerate) tolerance_.emplace(gate.rate, confidence, rivals);
  if (const double rate = tolerance_ ? gate.other_rate : gate.rate; rate > 0)
    fewest_usable_ = stats::clean_trials_needed(rate, confidence);
  most_usable_ = std::max(fewest_usable_, tolerance_ ? tolerance_->most_trials() : 0);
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
  return is_known_crash_ && found != trial.groups.end() ? &*found : nullptr;
}

Status GatePolicy::weigh() {
  const stats::Count count{faults_, limit_.usable()};
  if (tolerance_ && !is_tolerable_) {
    if (tolerance_->fails(count)) return Status::failed;
    is_tolerable_ = tolerance_->passes(count);
  }
  if (!is_known_crash_ && count.k > 0) return Status::failed;
  return count.n >= fewest_usable_ && (is_tolerable_ || !tolerance_) ? Status::passed : Status::inconclusive;
}

void GatePolicy::observe(const Observation& trial) {
  limit_.add(trial.role == Role::fault || trial.role == Role::clean);
  faults_ += trial.role == Role::fault ? 1 : 0;
  const Group* crash = new_crash_in(trial);
  result_ = crash != nullptr ? GateResult{Status::failed, crash->ending.signature} : GateResult{weigh()};

  if (result_.verdict != Status::inconclusive || limit_.usable() == most_usable_ ||
      limit_.usable() + limit_.set_aside() == cap_) {
    const Stop exact = faults_ > 0 ? Stop::first_fault : Stop::planned;
    stop_ = is_known_crash_ ? Stop::adaptive : exact;
  } else if (limit_.is_reached()) {
    stop_ = Stop::no_progress;
  }
}

}  // namespace crashrate
