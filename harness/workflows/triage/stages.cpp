#include "workflows/triage/stages.h"

#include <algorithm>
#include <cmath>

#include "base/pattern.h"
#include "environments/checkout.h"
#include "evidence/issue.h"
#include "evidence/outbox.h"
#include "explain/blame.h"
#include "explain/bug.h"
#include "explain/frames.h"
#include "explain/gpu_mistake.h"
#include "explain/launches.h"
#include "fence/fence.h"
#include "model/serial.h"
#include "os/files.h"
#include "os/variables.h"
#include "report/phrases.h"
#include "searches/provoke/provoke.h"
#include "searches/reduce/reduce.h"
#include "searches/run/run_cases.h"
#include "searches/untraced.h"
#include "workflows/verify.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

/// Runs one arm until it has a rough rate, or has taken long enough to leave a rare fault to `provoke`.
class FirstLook final : public Policy {
 public:
  FirstLook(const Arm& arm, std::optional<std::int64_t> cap)
      : jobs_(arm.conditions.options.jobs),
        cap_(cap),
        kind_(kind_of(arm.spec.work)),
        repeats_device_faults_(arm.spec.after_fault.repeat_device_faults) {}

  std::optional<int> next() override {
    if (started_ >= cap_.value_or(300)) return std::nullopt;
    ++started_;
    return 0;
  }

  void observe(const Observation& trial) override {
    limit_.add(trial.shows != Shows::nothing || kind_.has_run_through(trial.groups.at(0).ending));
    count_ = count_ + stats::Count{trial.shows == Shows::fault ? 1 : 0, 1};
    time_ += trial.duration / jobs_;
    must_stop_ |= trial.outcome == Outcome::gpu_fault && !repeats_device_faults_;
  }

  bool decided() const override {
    // One fault is enough to aim a lever at.
    const bool is_long = !cap_ && count_.n >= 30 && time_ > Seconds(count_.k > 0 ? 10 : 60);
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
  const WorkloadKind& kind_;
  bool repeats_device_faults_;
  std::int64_t faults_wanted_ = 1;
  std::int64_t started_ = 0;
  stats::Count count_;
  Seconds time_{};
  SetAsideLimit limit_;
  bool must_stop_ = false;
};

bool has_faults(const Arm& arm) {
  return arm.faults() > 0;
}

std::string faults_in_runs(const Arm& arm) {
  return fmt::format("{} of {}", arm.faults(), counted(arm.tally.trials(), "run"));
}

std::optional<Unit> unit_for(const Workload& work) {
  return kind_of(work).unit() || work.preload.empty() ? kind_of(work).unit() : Unit::preloads;
}

/// Most errors of CUDA and its libraries are exceptions. One that stops a program from starting is not a
/// fault.
const Group* exception_to_follow(const Arm& arm) {
  if (has_faults(arm) || !arm.spec.counting.match.empty()) return nullptr;
  const auto raised = std::ranges::find_if(arm.groups, [&](const Group& group) {
    return group.role == Role::other && !group.ending.exception.empty() &&
           !kind_of(arm.spec.work).has_run_through(group.ending) &&
           !contains(Strings{"ModuleNotFoundError", "SyntaxError", "IndentationError", "FileNotFoundError"},
                     group.ending.exception);
  });
  return raised == arm.groups.end() ? nullptr : &*raised;
}

StageEnd end_without_answer(const Search& search) {
  return search.finished ? StageEnd::stuck : StageEnd::unfinished;
}

}  // namespace

Seconds TriageStages::time_left() const {
  return std::max(Seconds{}, campaign_.time_left());
}

Arm TriageStages::arm_at(const ArmAddress& address) const {
  const Store& store = campaign_.store();
  Arm arm = store.load_run(address.run).arms.at(address.arm);
  triage_.lead()->add_evidence(arm);
  return arm;
}

Case TriageStages::best_case() const {
  const Arm arm = arm_at(answer_.best);
  Case spec = arm.spec;
  spec.options.timeout = triage_.plan.cases.at(0).options.timeout;
  spec.schedule = {.searched = true, .seed = spec.schedule.seed, .spread = spec.schedule.spread};
  // Another release may print other numbers, and be as right.
  spec.counting.has_own_output = true;
  spec.fence.is_up = spec.fence.is_wanted && !answer_.script.empty();
  if (spec.counting.match.empty()) spec.counting.match = {commonest_bug(arm.groups, false)};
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
  if (answer_[StageName::measure].status() != StageStatus::done) return {StageEnd::not_measured};
  if (name != StageName::provoke && answer_.best.run.empty()) return {StageEnd::no_fault};
  if (name == StageName::report) return report();
  if (campaign_.is_out_of_time()) return {StageEnd::no_time_to_begin};
  if (name == StageName::diagnose) return diagnose();
  if (const auto stage = name == StageName::reduce ? reduce_to_operator() : std::nullopt) return *stage;
  if (is_device_fault()) return {StageEnd::device_fault};
  if (name == StageName::provoke) return provoke();
  return name == StageName::reduce ? reduce() : bisect();
}

Stage TriageStages::measure() {
  const std::string& id = campaign_.run().id;
  if (const auto& git = triage_.plan.git) {
    BisectPlan range;
    range.git = git;
    range.cases = triage_.plan.cases;
    const std::string problem = hold_to_output_of(range.case_at(git->good), campaign_, triage_.plan.cases);
    if (!problem.empty()) return {StageEnd::stuck, fmt::format("Inconclusive: {}.", problem), id};
  }
  campaign_.add_arm(where_built(triage_.plan.cases.at(0)));
  const Arm& live = campaign_.run().arms.at(0);
  if (live.stop == Stop::skipped) return {StageEnd::cannot_run, live.reason, id};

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
  if (is_unchecked(arm))
    return {StageEnd::stuck, fmt::format("Inconclusive: {}.", arm.details.usual_output->problem), id};
  if (const Group* raised = exception_to_follow(arm)) return follow_exception(raised->ending);
  const std::string rate = headline(arm, campaign_.run().confidence);
  const bool has_run_through = std::ranges::any_of(
      arm.groups, [&](const Group& group) { return kind_of(arm.spec.work).has_run_through(group.ending); });
  // A fault that shows only without tracing may yet be provoked with it.
  if (has_faults(arm) || arm.tally.of(Role::clean) > 0 || has_run_through) return {StageEnd::done, rate, id};
  return {arm.tally.finished() == 0 ? StageEnd::unfinished : StageEnd::stuck,
          std::string(trim(rate + " " + other_ending(arm))), id};
}

Stage TriageStages::follow_exception(const Ending& ending) {
  RunCases search;
  Case& spec = search.plan.cases.emplace_back(campaign_.run().arms.at(0).spec);
  spec.counting.match = {{MatchKind::exception, ending.exception}};
  // An edit can raise the same type for another reason.
  if (spec.options.trace) spec.counting.match.push_back({MatchKind::bug, ending.bug.id});
  // The same seed gives the same trials, of which one has raised it.
  spec.schedule = {.trials = campaign_.run().arms.at(0).tally.finished(),
                   .seed = spec.schedule.seed,
                   .spread = spec.schedule.spread};
  const Run run = run_stage(search, "exception", time_left() / 4);
  const Arm& arm = run.arms.at(0);
  if (!has_faults(arm)) return {StageEnd::exception_did_not_return, ending.exception, run.id};
  answer_.best = answer_.subject = {run.id};
  return {StageEnd::done,
          fmt::format("It ends with {} in {}, which is taken as the fault. An exception often means only "
                      "that a call was wrong, so read its message first: {}",
                      ending.exception, faults_in_runs(arm), ending.message),
          run.id};
}

std::optional<Stage> TriageStages::pin_seeds(const Arm& plain) {
  answer_.pins = find_pins(campaign_, plain, Seeds::all, time_left() / 5);
  if (answer_.pins.values.empty()) return std::nullopt;
  answer_.best = answer_.subject = answer_.pins.arm;
  answer_.plain_faults = plain.faults();
  answer_.plain_trials = plain.tally.trials();
  const std::string found = fmt::format("{} With any seed, the whole program showed it in {}.",
                                        pin_sentences(answer_.pins).at(0), faults_in_runs(plain));
  return Stage{StageEnd::done, found, answer_.pins.arm.run, found};
}

Stage TriageStages::provoke() {
  const Arm plain = arm_at({answer_[StageName::measure].run});
  if (auto stage = pin_seeds(plain)) return *stage;
  if (!plain.spec.options.provoke.empty()) return {StageEnd::recipe_given};
  if (has_faults(plain) && 10 * plain.faults() >= 3 * plain.tally.trials()) return {StageEnd::common_enough};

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
  } else if (answer_.best.run.empty() && std::ranges::any_of(run.arms, has_faults)) {
    const auto weight = [](const Arm& arm) {
      return std::tuple(has_faults(arm), arm.spec.options.provoke.empty(), arm.faults());
    };
    answer_.best = answer_.subject = {
        run.id, static_cast<int>(std::ranges::max_element(run.arms, {}, weight) - run.arms.begin())};
  }
  const bool is_used = !answer_.best.run.empty() && !arm_at(answer_.best).spec.options.provoke.empty();
  for (const auto& arm : answer_.best.run.empty() ? run.arms : std::vector<Arm>{}) {
    if (arm.details.cut && arm.tally.finished() > 0)
      return {StageEnd::may_hang, cut_sentences(arm).at(0), run.id};
  }
  if (search.verdict() == "inconclusive" && !is_used) return {StageEnd::stuck, search.headline(run), run.id};
  return {StageEnd::done, search.headline(run), run.id,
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
  if (arm.faults() < 10) return fmt::format("Without the delays, this shows it in {}.", faults_in_runs(arm));
  answer_.subject = {run.id};
  return "";
}

Stage TriageStages::reduce() {
  Reduce search;
  Case& spec = search.plan.cases.emplace_back(best_case());
  const auto unit = unit_for(spec.work);
  if (!unit) return {StageEnd::has_no_parts};
  if (spec.counting.usual_output)
    return {StageEnd::skipped, "A smaller program prints other numbers than the good commit's in any case."};
  if (const std::string obstacle = obstacle_to_fencing(spec.fence); !obstacle.empty())
    return {StageEnd::no_fence, obstacle};
  const Case& given = triage_.plan.cases.at(0);
  std::tie(spec.name, spec.variant) = std::tie(given.name, given.variant);
  search.plan.what = *unit;
  search.plan.output = "minimal.py";
  search.plan.for_report = true;
  const Run run = run_stage(search, "reduce", time_left() / 2);

  const Reduction& found = search.answer;
  Stage stage{end_without_answer(search), join(search.summary(run), " "), run.id};
  // A script that was not run afresh must not pass for the result.
  if (found.fresh_arm < 0 || !has_faults(run.arms.at(found.fresh_arm))) return stage;
  answer_.best = answer_.subject = {run.id, found.fresh_arm};
  answer_.script = found.script;
  answer_.script_file = triage_.plan.folder / found.script_file.filename();
  if (found.conclusive) stage = {StageEnd::done, join(search.findings(run), " "), run.id};
  stage.finding = std::string(
      trim((*unit == Unit::tests && found.conclusive ? stage.summary() : "") + " " + try_without_delays()));
  return stage;
}

Stage TriageStages::diagnose() {
  const Arm arm = arm_at(answer_.best);
  const Ending& ending = arm.groups.at(0).ending;
  const Check check = check_for(arm, arm.groups.front());
  if (!kernel_of(ending).empty()) return {StageEnd::kernel_known};
  if (check == Check::none) return {StageEnd::no_checker_fits};
  if (check == Check::heap && !os::find_program("valgrind", os::current_variables()))
    return {StageEnd::no_valgrind};

  RunCases search;
  Case& spec = search.plan.cases.emplace_back(best_case());
  const Seconds budget = time_left() / 3;
  spec.schedule = {
      .trials = 300, .until_fault = true, .seed = spec.schedule.seed, .spread = spec.schedule.spread};
  if (check == Check::gpu_lever) spec.schedule = {.trials = 4, .seed = spec.schedule.seed};
  spec.options.jobs = 1;
  spec.options.timeout =
      std::clamp(Seconds(std::ceil(budget.count())), Seconds(1), std::max(Seconds(1), spec.options.timeout));
  spec.after_fault.diagnose = true;
  const Run run = run_stage(search, "diagnose", budget);

  const auto& found = run.arms.at(0).details.diagnosis;
  if (!found)
    return {end_without_answer(search), "The fault did not come back in time to be rerun under a checker.",
            run.id};
  if (found->mistake) {
    answer_.diagnosis = found;
    campaign_.set_details(0, arm_at({campaign_.run().id}).details);
    return {StageEnd::done, cause_of(*found->mistake).what, run.id};
  }
  const std::string named = found->line.line > 0
                                ? to_string(found->line)
                                : plain_name(found->culprit ? found->culprit->function : found->kernel);
  const bool has_found = found->culprit || !named.empty();
  // That Numba's checks found nothing speaks for the user's code.
  if (has_found || check == Check::compiled_python) answer_.diagnosis = found;
  campaign_.set_details(0, arm_at({campaign_.run().id}).details);
  if (!has_found && !found->obstacle.empty()) return {StageEnd::skipped, describe(*found), run.id};
  if (!has_found) return {StageEnd::named_nothing, found->method, run.id};
  return {StageEnd::done, fmt::format("A rerun with {} names {}: {}", found->method, named, found->error),
          run.id};
}

/// A reduced script may have lost the handler of an exception that is the right answer to its call.
Identifier TriageStages::exception_at(const std::string& commit) {
  if (answer_.script.empty()) return {};
  Case spec = best_case();
  Checkout& checkout = spec.software.checkout.value();
  const std::string from = checkout_folder(checkout).parent_path();
  checkout.commit = commit;
  Relocation moving(from, checkout_folder(checkout).parent_path());
  try {
    const Prepared prepared = campaign_.world().prepare(visited(spec, moving));
    const Ending ending = campaign_.run_aside(0, 1, prepared.launch).ending;
    return ending.outcome == Outcome::failed ? ending.exception : Identifier();
  } catch (const Unavailable&) {
    return {};
  }
}

/// It runs the whole program with any seed, since another commit may need other parts of it, or other seeds.
Stage TriageStages::bisect_commits(const Arm& best) {
  static const Pattern offset(R"(\+0x[0-9a-f]+)");
  BisectVersions search;
  search.plan.git = triage_.plan.git;
  Case& spec = search.plan.cases.emplace_back(triage_.plan.cases.at(0));
  spec.options.provoke = offset.replace(best.spec.options.provoke, "");
  spec.counting.match = arm_at({answer_[StageName::measure].run}).spec.counting.match;
  if (spec.counting.match.empty()) spec.counting.match = {commonest_bug(best.groups, true)};
  const Run run = run_stage(search, "bisect", time_left() * 0.8);
  const Strings summary = search.summary(run);
  const Bisection& found = search.answer;
  if (found.verdict == BisectVerdict::inconclusive)
    return {end_without_answer(search), summary.front(), run.id,
            fmt::format("Its commit was not found: {}.", found.reason)};
  if (found.verdict == BisectVerdict::introduced) {
    const Change& change = found.changes.front();
    const Commit& commit = search.plan.git->commits.at(change.after);
    if (contains(commit.parents, change.before)) {
      answer_.commit = commit.hash;
      answer_.raised_before = exception_at(found.versions.at(change.before).name);
      answer_.diffstat =
          diffstat_of(search.plan.git->repository, found.versions.at(change.before).name, commit.hash);
    }
  }
  const std::string text =
      join(concat({{summary.begin(), summary.begin() + std::min<std::ptrdiff_t>(std::ssize(summary), 2)},
                   found.warnings}),
           " ");
  return {StageEnd::done, text, run.id, text};
}

Stage TriageStages::bisect() {
  if (triage_.plan.git) return bisect_commits(arm_at(answer_.best));
  if (!triage_.plan.installs) return {StageEnd::no_install};
  Arm arm = arm_at(answer_.best);
  const std::int64_t number = arm.groups.at(0).first_trial;
  const Store& store = campaign_.store();
  std::vector<Source> sources = arm.details.sources;
  const auto trial =
      store.load_trial(store.key_of(answer_.best.run).value(), answer_.best.arm, number).value();
  for (const auto& file : trial.ending.used.value_or(UsedFiles{}).read) {
    if (extension_of(file.path) == ".py") sources.push_back({file.path, os::read_or_empty(file.path)});
  }
  if (blame_of(arm, arm.groups.at(0)).party == Party::user) return {StageEnd::own_mistake};
  arm.spec = best_case();
  // Another release may need other seeds.
  if (!answer_.pins.values.empty()) arm = arm_at({answer_[StageName::measure].run});
  // The user's own match holds for every release, but not every id of a bug does.
  arm.spec.counting.match = triage_.plan.cases.at(0).counting.match;
  if (arm.spec.counting.match.empty()) arm.spec.counting.match = {commonest_bug(arm.groups, true)};
  return search_releases(*this, arm, sources, answer_);
}

void TriageStages::write_report() {
  if (answer_.subject.run.empty()) return;
  campaign_.save_search(triage_.stored());
  Outbox outbox(campaign_.store(), campaign_.stored_run());
  const Evidence& evidence = outbox.choose_subject();
  const std::string title = suggested_title(evidence);
  const bool is_in_project = !evidence.project.empty() || !answer_.commit.empty();
  outbox.write_folder(triage_.plan.folder);
  answer_.title = title;
  const Arm arm = arm_at(answer_.subject);
  answer_.is_own_mistake = !is_in_project && blame_of(arm, arm.groups.at(0)).party == Party::user;
}

Stage TriageStages::report() {
  write_report();
  const std::string& run = answer_.subject.run;
  if (is_device_fault()) return {StageEnd::not_replayed, "", run};
  const auto ask = [&](const std::string&) {
    if (!triage_.plan.installs) throw Unavailable("you passed --no-install");
  };
  const auto [showed, checked, instead, used_binaries] =
      verify_bundle(triage_.plan.folder / "bundle.zip", arm_at(answer_.subject),
                    {campaign_.world(),
                     campaign_.listener(),
                     {campaign_.world().notify, ask},
                     campaign_.run().confidence,
                     std::max(time_left(), triage_.plan.budget / 10)});
  return {showed ? StageEnd::verified : StageEnd::not_verified, showed ? checked : instead, run};
}

}  // namespace crashrate
