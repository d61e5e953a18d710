#include "searches/triage/stages.h"

#include <algorithm>
#include <cmath>

#include "explain/bug.h"
#include "explain/cause.h"
#include "explain/frames.h"
#include "fence/fence.h"
#include "model/notebook.h"
#include "os/files.h"
#include "os/variables.h"
#include "report/estimate.h"
#include "report/phrases.h"
#include "searches/provoke/provoke.h"
#include "searches/reduce/reduce.h"
#include "searches/run/run_cases.h"
#include "searches/untraced.h"

namespace crashrate {
namespace {

/// Runs one arm until it has a rough rate, or has taken long enough to leave a rare fault to `provoke`.
class FirstLook final : public Policy {
 public:
  FirstLook(const Arm& arm, std::optional<std::int64_t> cap)
      : jobs_(arm.conditions.options.jobs),
        cap_(cap),
        is_pytest_(pytest_words(arm.spec.work.command) > 0),
        repeats_device_faults_(arm.spec.after_fault.repeat_device_faults) {}

  std::optional<int> next() override {
    if (started_ >= cap_.value_or(300)) return std::nullopt;
    ++started_;
    return 0;
  }

  void observe(const Observation& trial) override {
    limit_.add(trial.shows != Shows::nothing || (is_pytest_ && has_only_failed_tests(trial)));
    count_ = count_ + stats::Count{trial.shows == Shows::fault ? 1 : 0, 1};
    time_ += trial.duration / jobs_;
    must_stop_ |= trial.outcome == Outcome::gpu_fault && !repeats_device_faults_;
  }

  bool decided() const override {
    const bool is_long = !cap_ && count_.n >= 30 && time_ > Seconds(60);
    return must_stop_ || count_.k >= faults_wanted_ || count_.n >= cap_.value_or(300) || is_long ||
           limit_.is_reached();
  }

  /// Until this, it stops at the first fault.
  void go_on() {
    faults_wanted_ = 10;
    started_ = count_.n;
  }

 private:
  int jobs_;
  std::optional<std::int64_t> cap_;
  bool is_pytest_;
  bool repeats_device_faults_;
  std::int64_t faults_wanted_ = 1;
  std::int64_t started_ = 0;
  stats::Count count_;
  Seconds time_{};
  SetAsideLimit limit_;
  bool must_stop_ = false;
};

bool has_faults(const Arm& arm) {
  return arm.tally.of(Role::fault) > 0;
}

std::string faults_in_runs(const Arm& arm) {
  return fmt::format("{} of {}", arm.tally.of(Role::fault), counted(arm.tally.trials(), "run"));
}

std::optional<Unit> unit_for(const Workload& work) {
  if (extension_of(work.source) == ".py" || is_notebook(work.source)) return Unit::statements;
  if (pytest_words(work.command) > 0) return Unit::tests;
  return work.preload.empty() ? std::nullopt : std::optional(Unit::preloads);
}

Stage unfinished(const Search& search, const Run& run) {
  return {StageStatus::unfinished, join(search.summary(run), " "), run.id, "", !search.finished};
}

constexpr auto not_repeated = "A fault on the GPU is not repeated unless you pass --repeat-device-faults.";

}  // namespace

Seconds TriageStages::time_left() const {
  return std::max(Seconds{}, campaign_.time_left());
}

Arm TriageStages::arm_at(const ArmAddress& address) const {
  const Store& store = campaign_.store();
  Arm arm = store.load_run(store.key_of(address.run).value()).arms.at(address.arm);
  answer_.add_diagnosis(arm);
  return arm;
}

Case TriageStages::best_case() const {
  const Arm arm = arm_at(answer_.best);
  Case spec = arm.spec;
  spec.options.timeout = triage_.plan.cases.at(0).options.timeout;
  spec.schedule = {.searched = true, .seed = spec.schedule.seed, .spread = spec.schedule.spread};
  spec.fence.is_up = spec.fence.is_wanted && !answer_.script.empty();
  if (spec.counting.match.empty()) spec.counting.match = {{MatchKind::bug, commonest_bug(arm.groups, false)}};
  return spec;
}

bool TriageStages::is_device_fault() const {
  const Arm arm = arm_at({campaign_.run().id});
  return (answer_.has_device_fault ||
          arm.tally.of(Outcome::gpu_fault) + arm.uncounted.of(Outcome::gpu_fault) > 0) &&
         !arm.spec.after_fault.repeat_device_faults;
}

Run TriageStages::run_stage(Search& search, const std::string& name, Seconds budget) {
  triage_.inner_ = &search;
  const std::shared_ptr<void> forget(nullptr, [this](void*) { triage_.inner_ = nullptr; });
  return search.carry_out_as_stage(campaign_, name, budget);
}

Stage TriageStages::carry_out(StageName name) {
  if (name == StageName::measure) return measure();
  if (answer_[StageName::measure].status != StageStatus::done)
    return skipped("The target could not be measured.");
  if (name != StageName::provoke && answer_.best.run.empty()) return skipped("No trial faulted.");
  if (name == StageName::report) return report();
  if (campaign_.is_out_of_time())
    return {StageStatus::unfinished, "The time budget ran out before it began."};
  if (name == StageName::diagnose) return diagnose();
  if (is_device_fault()) return skipped(not_repeated);
  if (name == StageName::provoke) return provoke();
  return name == StageName::reduce ? reduce() : bisect();
}

Stage TriageStages::measure() {
  const std::string& id = campaign_.run().id;
  campaign_.add_arm(triage_.plan.cases.at(0));
  const Arm& live = campaign_.run().arms.at(0);
  if (live.stop == Stop::skipped)
    return {StageStatus::unfinished, "It cannot run here: " + live.reason, id, "", false};

  FirstLook policy(live, triage_.plan.cap);
  const auto drive = [&] {
    campaign_.drive(policy, live.conditions.options.jobs, {.turn = time_left() / 4});
    campaign_.stop_arm(0,
                       policy.decided() || !campaign_.is_out_of_time() ? Stop::adaptive : Stop::time_budget);
  };
  drive();
  if (has_faults(live)) {
    answer_.best = answer_.subject = {id};
    write_report();
    policy.go_on();
    drive();
  } else if (live.tally.of(Role::clean) > 0) {
    check_untraced(campaign_, 0, most_trials, time_left() / 10);
  }

  const Arm arm = arm_at({id});
  Stage stage{StageStatus::done, headline(arm, campaign_.run().confidence), id};
  const bool has_tests = pytest_words(arm.spec.work.command) > 0 && arm.tally.trials() > 0;
  // A fault that shows only without tracing may yet be provoked with it.
  if (!has_faults(arm) && arm.tally.of(Role::clean) == 0 && !has_tests)
    return {StageStatus::unfinished, std::string(trim(stage.summary + " " + other_ending(arm))), id, "",
            arm.tally.finished() == 0};
  return stage;
}

Stage TriageStages::provoke() {
  const Arm plain = arm_at({campaign_.run().id});
  if (!plain.spec.options.provoke.empty()) return skipped("You gave a recipe.");
  if (has_faults(plain) && 10 * plain.tally.of(Role::fault) >= 3 * plain.tally.trials())
    return skipped("The fault is common enough.");

  Provoke search;
  search.plan.cases = {plain.spec};
  search.plan.hurried = true;
  search.plan.cap = 3000;
  const Seconds for_slow_trials =
      100 * plain.busy / std::max<std::int64_t>(1, plain.tally.finished()) / plain.conditions.options.jobs;
  search.plan.budget = std::min(time_left() / 3, std::max(ProvokePlan::usual_budget, for_slow_trials));
  const Run run = run_stage(search, "provoke", search.plan.budget);

  if (search.is_worth_using(run) && has_faults(run.arms.at(search.answer.provoked))) {
    answer_.best = answer_.subject = {run.id, search.answer.provoked};
  } else if (const int arm = search.Search::subject(run);
             answer_.best.run.empty() && !run.arms.empty() && has_faults(run.arms.at(arm))) {
    answer_.best = answer_.subject = {run.id, arm};
  }
  const bool is_used = answer_.best.run == run.id;
  if (search.verdict() == "inconclusive" && !is_used)
    return {StageStatus::unfinished, search.summary(run).at(0), run.id, "", false};
  return {StageStatus::done, search.summary(run).at(0), run.id,
          is_used
              ? fmt::format("Without any delays, the whole program showed it in {}.", faults_in_runs(plain))
              : ""};
}

/// A maintainer would rather not build a library to see the crash.
std::string TriageStages::try_without_delays() {
  RunCases search;
  Case& spec = search.plan.cases.emplace_back(best_case());
  if (std::exchange(spec.options.provoke, "").empty()) return "";
  spec.schedule = {.trials = 100, .seed = spec.schedule.seed, .spread = spec.schedule.spread};
  const Run run = run_stage(search, "reduce-plain", std::min(time_left() / 10, Seconds(90)));
  const Arm& arm = run.arms.at(0);
  if (arm.tally.of(Role::fault) < 10)
    return fmt::format("Without the delays, this shows it in {}.", faults_in_runs(arm));
  answer_.subject = {run.id};
  return "";
}

Stage TriageStages::reduce() {
  Reduce search;
  Case& spec = search.plan.cases.emplace_back(best_case());
  const auto unit = unit_for(spec.work);
  if (!unit)
    return skipped(
        "Only a Python script, a notebook, a pytest command or a list of preloads can be reduced.");
  if (const std::string obstacle = spec.fence.is_wanted ? obstacle_to_fencing() : ""; !obstacle.empty())
    return skipped(fmt::format("It would run your code with parts missing, and {}.", obstacle));
  const Case& given = triage_.plan.cases.at(0);
  std::tie(spec.name, spec.variant) = std::tie(given.name, given.variant);
  search.plan.what = *unit;
  search.plan.output = "minimal.py";
  search.plan.for_report = true;
  const Run run = run_stage(search, "reduce", time_left() / 2);

  const Reduction& found = search.answer;
  Stage stage = unfinished(search, run);
  // A script that was not run afresh must not pass for the result.
  if (found.fresh_arm < 0 || !has_faults(run.arms.at(found.fresh_arm))) return stage;
  answer_.best = answer_.subject = {run.id, found.fresh_arm};
  answer_.script = found.script;
  answer_.script_file = triage_.plan.folder / found.script_file.filename();
  if (found.conclusive) stage = {StageStatus::done, join(search.findings(run), " "), run.id};
  stage.finding = std::string(
      trim((*unit == Unit::tests && found.conclusive ? stage.summary : "") + " " + try_without_delays()));
  return stage;
}

Stage TriageStages::diagnose() {
  const Arm arm = arm_at(answer_.best);
  const Ending& ending = arm.groups.at(0).ending;
  const bool is_on_gpu = ending.outcome == Outcome::gpu_fault;
  if (is_on_gpu && !ending.kernel.empty()) return skipped("The kernel is known.");
  if (!is_on_gpu && !may_be_heap(arm, arm.groups.front()))
    return skipped("It does not look like damage to the heap or a fault on the GPU.");
  if (!is_on_gpu && !os::find_program("valgrind", os::current_variables()))
    return skipped("It needs valgrind on the PATH.");

  RunCases search;
  Case& spec = search.plan.cases.emplace_back(best_case());
  const Seconds budget = time_left() / 3;
  spec.schedule = {
      .trials = 300, .until_fault = true, .seed = spec.schedule.seed, .spread = spec.schedule.spread};
  spec.options.jobs = 1;
  spec.options.timeout =
      std::clamp(Seconds(std::ceil(budget.count())), Seconds(1), std::max(Seconds(1), spec.options.timeout));
  spec.after_fault.diagnose = true;
  const Run run = run_stage(search, "diagnose", budget);

  const auto& found = run.arms.at(0).details.diagnosis;
  if (!found)
    return {StageStatus::unfinished, "The fault did not come back in time to be rerun under a checker.",
            run.id, "", !search.finished};
  if (!found->culprit && found->kernel.empty())
    return {StageStatus::done, fmt::format("A rerun with {} named nothing.", found->method), run.id};
  answer_.diagnosed = to_text(ArmDetails{.diagnosis = found});
  campaign_.set_details(0, arm_at({campaign_.run().id}).details);
  return {StageStatus::done,
          fmt::format("A rerun with {} names {}: {}", found->method,
                      plain_name(found->culprit ? found->culprit->function : found->kernel), found->error),
          run.id};
}

Stage TriageStages::bisect() {
  if (!triage_.plan.installs) return skipped("You passed --no-install.");
  Arm arm = arm_at(answer_.best);
  const std::int64_t number = arm.groups.at(0).first_trial;
  const Store& store = campaign_.store();
  std::vector<Source> sources = arm.details.sources;
  const auto trial =
      store.load_trial(store.key_of(answer_.best.run).value(), answer_.best.arm, number).value();
  for (const auto& file : trial.ending.used.value_or(UsedFiles{}).read) {
    if (extension_of(file.path) == ".py")
      sources.push_back({file.path, os::try_read_file(file.path).value_or("")});
  }
  arm.spec = best_case();
  // The user's own match holds for every release, but not every id of a bug does.
  arm.spec.counting.match = triage_.plan.cases.at(0).counting.match;
  if (arm.spec.counting.match.empty())
    arm.spec.counting.match = {{MatchKind::bug, commonest_bug(arm.groups, true)}};
  return search_releases(*this, arm, sources, answer_.fixed_in);
}

void TriageStages::write_report() {
  if (answer_.subject.run.empty()) return;
  campaign_.save_search(triage_.stored());
  answer_.title = triage_.reporter.write();
}

Stage TriageStages::report() {
  write_report();
  const std::string& run = answer_.subject.run;
  if (is_device_fault())
    return {StageStatus::done, fmt::format("Written, but not replayed. {}", not_repeated), run};
  const std::string problem = triage_.reporter.verify(std::max(time_left(), triage_.plan.budget / 10));
  if (problem.empty()) return {StageStatus::done, "Its bundle showed the bug again in an empty folder.", run};
  return {StageStatus::unfinished,
          "Written, but its bundle did not show the bug in an empty folder. " + problem +
              " If it lacks a file, add that with `crashrate report -o bundle.zip --include GLOB --verify`.",
          run, "", false};
}

}  // namespace crashrate
