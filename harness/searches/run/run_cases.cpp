#include "searches/run/run_cases.h"

#include <list>

#include "explain/usual_output.h"
#include "searches/run/known_crash.h"
#include "searches/run/onset.h"
#include "searches/run/policies.h"
#include "searches/untraced.h"

namespace crashrate {
namespace {

const KnownSearch<RunCases> known_run;

struct Waiting {
  int arm;
  KnownBugs known;
  std::unique_ptr<ArmPolicy> policy;
  Seconds own_budget;
  RepeatPolicy* endless = nullptr;  ///< The policy, if it waits for a fault with no cap.
  std::int64_t next_pause = 100;
};

bool tolerates(const Case& spec) {
  return spec.schedule.gate && spec.schedule.gate->kind == GateKind::tolerate;
}

Waiting waiting_for(const Campaign& campaign, int arm, const std::vector<Case>& cases) {
  const Run& run = campaign.run();
  const Case& spec = run.arms[arm].spec;
  Waiting next{arm, known_bugs(campaign, arm), nullptr, spec.schedule.time_budget.value_or(Seconds::max())};
  if (spec.schedule.gate) {
    next.policy = std::make_unique<GatePolicy>(arm, spec, run.confidence,
                                               std::ranges::count_if(cases, tolerates), next.known);
  } else {
    auto repeat = std::make_unique<RepeatPolicy>(arm, planned_trials(spec), spec.schedule.until_fault);
    if (spec.schedule.impatient) repeat->be_impatient();
    if (!planned_trials(spec)) next.endless = repeat.get();
    next.policy = std::move(repeat);
  }
  return next;
}

/// A wait for a fault that tracing hides would never end, so it pauses now and then to look without.
bool faults_only_untraced(Campaign& campaign, Waiting& next, Seconds budget) {
  if (next.endless == nullptr || campaign.run().arms[next.arm].tally.finished() < next.next_pause)
    return false;
  next.next_pause *= 3;
  return check_untraced(campaign, next.arm, most_trials, budget).k > 0;
}

/// Untraced trials have no stacks, so only its signal can show that a crash is not the known one.
bool has_new_crash_untraced(Campaign& campaign, int index) {
  const Arm& arm = campaign.run().arms[index];
  if (!arm.details.untraced) return false;
  const Store& store = campaign.store();
  KnownBugs known = known_bugs(campaign, index);
  for (const auto& fault : store.faults_of(campaign.stored(), index, arm.spec)) known.add(fault.ending);
  const Run bare = store.load_run(arm.details.untraced->run);
  return std::ranges::any_of(bare.arms.at(0).groups, [&](const Group& group) {
    if (group.role == Role::fault) return !known.empty() && !known.could_have(group.ending);
    return group.role == Role::other && is_fault(group.ending.outcome);
  });
}

/// A gate that has passed must also pass without tracing, within what is left of its cap.
void check_gate_untraced(Campaign& campaign, int index, std::int64_t rivals) {
  const Arm& arm = campaign.run().arms[index];
  const Schedule& schedule = arm.spec.schedule;
  if (!schedule.gate || arm.details.ruling.verdict != Status::passed) return;
  const stats::Count bare =
      check_untraced(campaign, index, schedule.trials.value_or(most_trials) - arm.tally.finished());
  const bool fails =
      tolerates(arm.spec)
          ? stats::ToleranceTest(schedule.gate->rate, campaign.run().confidence, rivals).fails(bare)
          : bare.k > 0 && !is_known_crash(arm.spec);
  if (fails || has_new_crash_untraced(campaign, index)) campaign.stop_arm(index, arm.stop, {Status::failed});
}

/// Returns whether the arm needs another turn.
bool take_turn(Campaign& campaign, Waiting& next, Seconds length, bool others_wait) {
  const os::Stopwatch turn;
  campaign.learn_usual_output(next.arm, next.own_budget);
  if (const auto& usual = campaign.launch_of(next.arm).usual_output;
      usual && !usual->problem.empty() && usual->trials >= fewest_to_learn_from) {
    campaign.replay(next.arm, *next.policy);
    campaign.stop_arm(next.arm, Stop::adaptive);
    return false;
  }
  if (next.endless != nullptr) next.endless->pause_at(next.next_pause);
  campaign.drive(*next.policy, campaign.run().arms[next.arm].conditions.options.jobs,
                 {length, next.own_budget, others_wait});
  Stop stop = next.policy->stop();
  if (stop == Stop::unfinished && faults_only_untraced(campaign, next, next.own_budget - turn.elapsed()))
    stop = Stop::adaptive;
  next.own_budget -= turn.elapsed();
  if (stop == Stop::unfinished) {
    if (next.own_budget > Seconds::zero() && !campaign.is_out_of_time()) return true;
    stop = Stop::time_budget;
  }
  const std::string unknown = new_signature(campaign, next.arm, next.known);
  campaign.stop_arm(next.arm, stop,
                    unknown.empty() ? next.policy->result() : GateResult{Status::failed, unknown});
  return false;
}

}  // namespace

bool run_cases(Campaign& campaign, const std::vector<Case>& cases) {
  campaign.world().compile_ahead(cases);
  std::list<Waiting> waiting;
  for (const auto& spec : cases) {
    const int arm = campaign.add_arm(spec);
    if (campaign.run().arms[arm].stop != Stop::skipped) waiting.push_back(waiting_for(campaign, arm, cases));
  }
  while (!waiting.empty()) {
    auto turns_left = waiting.size();
    waiting.remove_if([&](Waiting& next) {
      const auto turns = turns_left--;
      return !take_turn(campaign, next, campaign.time_left() / turns, turns > 1);
    });
  }
  for (int arm = 0; arm < std::ssize(campaign.run().arms); ++arm)
    check_gate_untraced(campaign, arm, std::ranges::count_if(cases, tolerates));
  if (std::ranges::any_of(cases, [](const Case& spec) { return spec.after_fault.diagnose; })) {
    for (int index = 0; const auto& arm : campaign.stored_run().arms) {
      if (arm.spec.after_fault.diagnose && !arm.details.diagnosis) diagnose(campaign, index, arm);
      ++index;
    }
  }
  return std::ranges::none_of(campaign.run().arms, is_cut_short);
}

bool RunCases::search(Campaign& campaign) {
  const bool has_ended = run_cases(campaign, plan.cases);
  if (!is_stage(campaign.run().id)) add_onsets(campaign, plan);
  return has_ended;
}

Strings RunCases::summary(const Run& run) const {
  if (run.arms.size() < 2) return {};
  std::map<Verdict, Strings> by_verdict;
  std::map<Status, Strings> by_status;
  for (const auto& arm : run.arms) {
    by_verdict[verdict_of(arm)].push_back(label(arm.spec));
    by_status[status_of(arm)].push_back(label(arm.spec));
  }
  Strings parts;
  for (const auto& [verdict, arms] : by_verdict) {
    add_to(parts, "{} {}", arms.size(), verdict == Verdict::faults ? "with faults" : name_of(verdict));
    if (verdict != Verdict::clean) parts.back() += " (" + join(arms, ", ") + ")";
  }
  Strings sentences{fmt::format("{}: {}.", counted(std::ssize(run.arms), "case"), join(parts, "; "))};

  // Where some faults are expected, the verdicts do not say which cases made the exit code.
  const bool expects_faults = std::ranges::any_of(
      plan.cases, [](const Case& spec) { return spec.schedule.gate || is_known_crash(spec); });
  for (const auto& [status, words] :
       {std::pair(Status::failed, "Not as expected"), {Status::inconclusive, "Undecided"}}) {
    if (expects_faults && by_status.contains(status))
      add_to(sentences, "{}: {}.", words, join(by_status[status], ", "));
  }
  return sentences;
}

}  // namespace crashrate
