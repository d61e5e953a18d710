#include "model/case.h"

namespace crashrate {

bool calls_cuda(const std::vector<Use>& uses) {
  return std::ranges::any_of(uses, [](Use use) { return use != Use::torch; });
}

std::string label(const Case& spec) {
  return spec.variant == default_variant ? spec.name : spec.name + ":" + spec.variant;
}

bool is_known_crash(const Case& spec) {
  return spec.schedule.gate ? spec.schedule.gate->kind == GateKind::tolerate
                            : spec.counting.expect == Expect::faults;
}

bool receives_param(const Case& spec, const std::string& name) {
  const auto mentions = [&](const std::string& text) { return contains(text, "{" + name + "}"); };
  return !spec.work.source.empty() || std::ranges::any_of(spec.work.command, mentions) ||
         std::ranges::any_of(spec.work.env, mentions, &Variables::value_type::second);
}

std::optional<std::int64_t> planned_trials(const Case& spec) {
  constexpr std::int64_t usual = 30;
  if (spec.schedule.searched || spec.schedule.gate) return std::nullopt;
  return spec.schedule.until_fault ? spec.schedule.trials : spec.schedule.trials.value_or(usual);
}

Shows what_it_shows(Role role, Outcome outcome, const Case& spec) {
  if (role == Role::fault) return Shows::fault;
  // Without the reached text, the outcome would have been not_run.
  return role == Role::clean || (outcome == Outcome::failed && !spec.counting.reached.empty())
             ? Shows::no_fault
             : Shows::nothing;
}

Role role_of(const TrialRecord& trial, const Case& spec) {
  const Outcome outcome = trial.ending.outcome;
  if (outcome == Outcome::not_run) return Role::not_run;
  if (spec.counting.match.empty() ? is_fault(outcome) : selects(spec.counting.match, trial))
    return Role::fault;
  if (outcome == Outcome::passed) return Role::clean;
  const auto allows = [&](const Match& match) { return selects({&match, 1}, trial); };
  return std::ranges::any_of(spec.counting.allow, allows) ? Role::allowed : Role::other;
}

}  // namespace crashrate
