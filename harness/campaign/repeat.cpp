#include "campaign/repeat.h"

namespace crashrate {

Repeat::Repeat(int arm, const Case& spec)
    : arm_(arm), planned_(planned_trials(spec)), until_fault_(spec.until_fault) {}

std::optional<int> Repeat::next() {
  if (started_ == planned_) return std::nullopt;
  ++started_;
  return arm_;
}

void Repeat::observe(const Observation& trial) {
  // Without a cap, a command that can never reach the fault would run for ever.
  constexpr int patience = 20;
  ++observed_;
  set_aside_in_a_row_ = trial.role == Role::clean ? 0 : set_aside_in_a_row_ + 1;
  if (until_fault_ && trial.role == Role::fault) {
    stop_ = Stop::first_fault;
  } else if (observed_ == planned_) {
    stop_ = Stop::planned;
  } else if (!planned_ && set_aside_in_a_row_ == patience) {
    stop_ = Stop::no_progress;
  }
}

}  // namespace crashrate
