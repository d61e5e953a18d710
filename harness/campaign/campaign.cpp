#include "campaign/campaign.h"

#include <set>

#include "explain/role.h"
#include "inspect/elf_file.h"
#include "model/serial.h"
#include "os/cache.h"
#include "os/signals.h"

namespace crashrate {
namespace {

Observation observation_of(const TrialRecord& trial, Role role, const Case& spec) {
  const Ending& ending = trial.ending;
  auto groups = groups_in(trial, role, spec);
  for (auto& group : groups) group.ending.processes.clear();
  return {trial.request.arm,
          what_it_shows(role, ending.outcome, spec),
          role,
          ending.outcome,
          ending.signal,
          std::move(groups),
          trial.duration};
}

/// What tells one arm from another. Its number of trials can be raised.
std::string identity_of(Case spec) {
  spec.schedule.trials.reset();
  spec.schedule.extended = false;
  return to_text(spec);
}

/// Trials under other conditions must not join the old ones.
void require_unchanged(const Arm& arm, const Conditions& now) {
  const Strings changed = differing_settings(arm.conditions, now);
  if (changed.empty()) return;
  throw InputError(
      "{} cannot go on, because its conditions have changed ({}), and rates under different conditions are "
      "never pooled; restore them, or start a new run",
      label(arm.spec), join(changed, ", "));
}

[[noreturn]] void stop_for_changes(const Strings& files) {
  throw Stopped(
      "stopped because {} changed during the run, and rates of different code are never pooled; the trials "
      "above are from before. Restore it and resume, or start a new run",
      first_few(files, 3));
}

bool is_far_longer(Seconds duration, Seconds usual) {
  return duration > 3 * usual + Seconds(1);
}

}  // namespace

Campaign::Campaign(Run run, World world, Store& store, Listener& listener, std::optional<Seconds> budget)
    : run_(std::move(run)),
      world_(std::move(world)),
      store_(store),
      listener_(listener),
      budget_(budget.value_or(Seconds::max())),
      key_(store.key_of(run_.id)),
      code_(std::make_shared<CodeRecord>(
          std::vector{os::cache_root() / "environments", store.files_folder(run_.id)})) {
  if (!key_) return;
  store_.claim(*key_);
  store_spooled();
  for (int index = 0; auto& arm : run_.arms) {
    const auto last = store_.last_trial(*key_, index++);
    states_.push_back({.stored_up_to = last.number});
    sequence_ = std::max(sequence_, last.sequence);
    is_resumed_ |= last.number > 0;
    arm.tally = arm.uncounted = {};
    arm.groups.clear();
    arm.places.clear();
  }
}

/// Takes in the trials that had finished, but were not yet stored, when an earlier harness was killed.
void Campaign::store_spooled() {
  for (const auto& file : os::glob(spool_folder(), "*")) {
    const auto trial = from_wire<TrialRecord>(os::read_file(file));
    const TrialRequest& request = trial.request;
    if (!store_.load_trial(*key_, request.arm, request.number))
      store_.add_trial(*key_, trial, role_of(trial, run_.arms.at(request.arm).spec));
  }
  os::remove_tree(spool_folder());
  os::remove_if_empty(files_folder());
}

int Campaign::place_for(const Case& spec) {
  const std::string wanted = identity_of(spec);
  std::size_t index = 0;
  while (index < states_.size() && (states_[index].claimed || identity_of(run_.arms[index].spec) != wanted))
    ++index;
  if (index == states_.size()) {
    run_.arms.push_back({.spec = spec});
    states_.emplace_back();
  }
  Arm& arm = run_.arms[index];
  if (arm.spec.schedule.trials != spec.schedule.trials) arm.stop = Stop::unfinished;
  arm.spec = spec;
  states_[index].claimed = true;
  // An answer that is stored may name it from now on.
  if (has_begun()) save(static_cast<int>(index));
  return static_cast<int>(index);
}

int Campaign::add_arm(const Case& spec, const Adjustment& adjust) {
  const int arm = place_for(spec);
  prepare(arm, adjust);
  return arm;
}

void Campaign::prepare(int arm, const Adjustment& adjust) {
  Arm& record = run_.arms.at(arm);
  ArmState& state = states_[arm];
  const bool has_trials = state.stored_up_to > 0 || state.started > 0;
  const auto prepare_case = [&] {
    Case spec = record.spec;
    if (spec.software.build) spec.software.build->is_done = is_resumed_;
    try {
      return world_.prepare(spec);
    } catch (const CompileError& error) {
      if (!skips_compile_errors_) throw;
      throw Unavailable("{}", error.what());
    }
  };
  if (const Strings changed = code_->changed_files(); !changed.empty()) stop_for_changes(changed);
  try {
    Prepared prepared = prepare_case();
    if (adjust) adjust(prepared);
    if (has_trials) {
      require_unchanged(record, prepared.conditions);
    } else {
      record = {record.spec, std::move(prepared.conditions), Stop::unfinished, "",
                std::move(prepared.details)};
    }
    code_->expect(record.details.code);
    prepared.launch.keeping.folder = files_folder();
    prepared.launch.keeping.spool = spool_folder();
    state.launch = std::make_shared<const Launch>(std::move(prepared.launch));
    state.hold = std::move(prepared.hold);
  } catch (const Unavailable& missing) {
    if (has_trials) throw Unavailable("{} cannot go on: {}", label(record.spec), missing.what());
    record.stop = Stop::skipped;
    record.reason = missing.what();
  }
  if (key_ && !has_trials) save(arm);
}

void Campaign::require_same_code() {
  for (std::size_t index = 0; index < run_.arms.size(); ++index) {
    if (states_[index].stored_up_to == 0) continue;
    code_->expect(run_.arms[index].details.code);
    const Strings changed = changed_code(run_.arms[index]);
    if (changed.empty()) continue;
    throw InputError(
        "{} cannot go on, because its code has changed ({}), and rates of different code are never pooled; "
        "restore it, or start a new run",
        label(run_.arms[index].spec), first_few(changed, 3));
  }
}

void Campaign::release(int arm) {
  states_.at(arm).launch.reset();
  states_[arm].hold.reset();
}

std::int64_t Campaign::replay(int arm, Policy& policy) {
  ArmState& state = states_.at(arm);
  Arm& record = run_.arms[arm];
  while (const auto old = store_.recount(stored(), {.arm = arm, .number = state.started + 1})) {
    ++state.started;
    record.tally.add(old->record.ending.outcome, old->record.ending.signal, old->role);
    policy.observe(observation_of(old->record, old->role, record.spec));
  }
  return state.started;
}

void Campaign::visit_earlier_trials(int arm, const std::function<void(const Observation&)>& visit) {
  const Arm& ours = run_.arms.at(arm);
  std::set seeds{ours.spec.schedule.seed};
  store_.for_each_earlier_arm(
      stored(), ours.conditions.workload, [&](RunKey run, int index, const Arm& theirs) {
        const bool alike = differing_settings(ours.conditions, theirs.conditions).empty();
        if (!alike || !changed_code(theirs).empty() || !seeds.insert(theirs.spec.schedule.seed).second)
          return;
        store_.for_each_trial(run, index, [&](const StoredTrial& trial) {
          if (!trial.counted) return;
          const auto whole = trial.role == Role::clean
                                 ? std::nullopt
                                 : store_.load_trial(run, index, trial.record.request.number);
          visit(observation_of(whole.value_or(trial.record), trial.role, theirs.spec));
        });
      });
}

RunKey Campaign::stored() {
  if (!key_) {
    key_ = store_.add_run(run_);
    store_.claim(*key_);
  }
  return *key_;
}

/// Until this, a run that is resumed is as it was in the store, so that a refusal changes nothing.
void Campaign::begin() {
  if (clock_) return;
  save_search(run_.search);
  for (int arm = 0; arm < std::ssize(states_); ++arm) {
    if (states_[arm].claimed) save(arm);
  }
  clock_.emplace();
}

void Campaign::save(int arm) {
  store_.save_arm(stored(), arm, run_.arms.at(arm));
}

void Campaign::stop_arm(int arm, Stop stop, GateResult result) {
  run_.arms.at(arm).details.ruling = std::move(result);
  run_.arms.at(arm).stop = stop == Stop::time_budget && run_.arms[arm].details.cut ? Stop::stalled : stop;
  save(arm);
}

void Campaign::set_details(int arm, ArmDetails details) {
  run_.arms.at(arm).details = std::move(details);
  save(arm);
}

void Campaign::save_search(StoredSearch search) {
  run_.search = std::move(search);
  store_.save_search(stored(), run_.search);
}

Campaign Campaign::stage(const std::string& name, StoredSearch search) {
  begin();
  const Run fresh{run_.id + "." + name, unix_now(),      run_.command_line,
                  CRASHRATE_VERSION,    run_.confidence, std::move(search)};
  const auto key = store_.key_of(fresh.id);
  Campaign inner(key ? store_.load_run(*key) : fresh, world_, store_, listener_,
                 budget_ == Seconds::max() ? budget_ : time_left());
  inner.code_ = code_;
  inner.outputs_ = outputs_;
  inner.is_resumed_ |= is_resumed_;
  return inner;
}

Seconds Campaign::time_left() const {
  return clock_ ? budget_ - clock_->elapsed() : budget_;
}

TrialRecord Campaign::run_aside(int arm, std::int64_t number, Launch launch) {
  const auto executor = world_.executor(1);
  launch.options.timeout =
      std::min(launch.options.timeout, std::max(time_left(), run_.arms.at(arm).spec.options.timeout));
  executor->start({0, arm, number, run_.arms.at(arm).spec.schedule.seed.value_or(0) + number},
                  std::make_shared<const Launch>(launch));
  std::vector<TrialRecord> finished;
  for (; finished.empty(); os::throw_if_interrupted()) finished = executor->wait(Seconds(0.1));
  if (!finished.front().obstacle.empty()) throw Error("{}", finished.front().obstacle);
  return finished.front();
}

void Campaign::drive(Policy& policy, int jobs, Limits limits) {
  for (int arm = 0; arm < std::ssize(states_); ++arm) learn_usual_output(arm, limits.budget);
  drive_as_it_is(policy, jobs, limits);
}

void Campaign::drive_as_it_is(Policy& policy, int jobs, Limits limits) {
  begin();
  limits.budget = std::min(limits.budget, time_left());
  under_way_ = 0;
  held_.clear();
  auto executor =
      resting_.contains(jobs) ? std::move(resting_.extract(jobs).mapped()) : world_.executor(jobs);
  std::optional<std::vector<TrialRecord>> recalled;
  const auto wind_up = [&] {
    listener_.paused();
    record(recalled ? std::move(*recalled) : executor->cancel());
  };
  try {
    run_trials(policy, *executor, jobs, limits);
    if (!policy.decided() && is_stalled(*executor)) executor->cut_longest();
    if (keeps_slots_) recalled = executor->recall();
  } catch (...) {
    wind_up();
    throw;
  }
  wind_up();
  if (recalled) resting_[jobs] = std::move(executor);
  report_in_order(policy);
  for (const auto& [sequence, trial] : std::exchange(unreported_, {})) {
    if (trial.result && policy.decided()) store_.leave_uncounted(stored(), trial.request);
    // A later policy asks for this number again, and gets it from the store if it had finished.
    ArmState& state = states_[trial.request.arm];
    state.stored_up_to = std::max(state.stored_up_to, trial.request.number);
    state.started = std::min(state.started, trial.request.number - 1);
  }
}

void Campaign::run_trials(Policy& policy, Executor& executor, int jobs, const Limits& limits) {
  const os::Stopwatch clock;
  std::int64_t finished = 0;
  // An executor with a long queue must not be given more than it can finish within the turn.
  const auto fits_in_turn = [&] {
    constexpr double first_guess = 10;
    const double expected = static_cast<double>(finished) * (limits.turn / clock.elapsed() - 1);
    return clock.elapsed() < limits.turn &&
           (budget_ == Seconds::max() ||
            static_cast<double>(under_way_) < std::max(first_guess + jobs, expected));
  };
  while (!policy.decided() && clock.elapsed() < limits.budget) {
    os::throw_if_interrupted();
    while (!policy.decided() && held_.empty() && fits_in_turn() && executor.has_room()) {
      const auto arm = policy.next();
      if (!arm) break;
      start(executor, *arm);
      report_in_order(policy);
    }
    if (unreported_.empty() || policy.decided()) return;
    if (limits.others_wait && clock.elapsed() > limits.turn && is_stalled(executor)) return;
    const auto trials = executor.wait(Seconds(0.1));
    finished += std::ssize(trials);
    record(trials);
    report_in_order(policy);
    listener_.advanced(run_, latest_arm_);
    if (!obstacle_.empty()) throw Error("{}", obstacle_);
    if (!held_.empty() && under_way_ == std::ssize(held_) && !policy.decided())
      stop_for_changes(changed_files_);
    if (std::exchange(has_device_fault_, false)) {
      throw StoppedAtDeviceFault(
          "stopped at the first fault on the GPU, which is not provoked again unless you pass "
          "--repeat-device-faults");
    }
  }
}

void Campaign::start(Executor& executor, int arm) {
  ArmState& state = states_.at(arm);
  const Case& spec = run_.arms[arm].spec;
  const std::int64_t number = ++state.started;
  const TrialRequest request{++sequence_, arm, number, spec.schedule.seed.value_or(0) + number};
  Started& started = unreported_[request.sequence] = {request};
  latest_arm_ = arm;
  if (const auto old = number <= state.stored_up_to ? store_.recount(stored(), request) : std::nullopt) {
    started.result = observation_of(old->record, old->role, spec);
  } else {
    executor.start(request, state.launch);
    ++under_way_;
  }
}

bool Campaign::is_stalled(const Executor& executor) const {
  return !unreported_.empty() &&
         is_far_longer(executor.longest_running(), states_[unreported_.begin()->second.request.arm].longest);
}

/// Returns whether it may be stored as a trial.
bool Campaign::admit(const TrialRecord& trial) {
  const int index = trial.request.arm;
  Arm& arm = run_.arms.at(index);
  const CodeRecord::Use use = code_->take(trial, arm);
  if (!use.changed.empty()) {
    changed_files_ = use.changed;
    held_.push_back(trial);
    return false;
  }
  if (trial.was_cut) arm.details.cut = {trial.request.number, trial.duration, trial.ending};
  if (code_->update_code(use, trial, arm) || trial.was_cut) save(index);
  return !trial.was_cut;
}

void Campaign::record(std::vector<TrialRecord> trials) {
  if (trials.empty()) return;
  for (const auto& trial : trials) code_->take_writes(trial);
  std::ranges::move(std::exchange(held_, {}), std::back_inserter(trials));
  std::erase_if(trials, [this](const TrialRecord& trial) { return !admit(trial); });
  for (const auto& trial : trials) {
    const Case& spec = run_.arms.at(trial.request.arm).spec;
    const Role role = role_of(trial, spec);
    try {
      store_.add_trial(stored(), trial, role);
    } catch (const Error& error) {
      throw Error("{}. Trial {} could not be stored, and `resume` runs it again", error.what(),
                  trial.request.number);
    }
    --under_way_;
    unreported_.at(trial.request.sequence).result = observation_of(trial, role, spec);
    const bool is_provoking = !spec.options.provoke.empty() || provokes_;
    has_device_fault_ |=
        trial.ending.outcome == Outcome::gpu_fault && is_provoking && !spec.after_fault.repeat_device_faults;
    if (obstacle_.empty()) obstacle_ = trial.obstacle;
  }
  // Examining runs other programs, which an interrupt ends, so it comes after every trial has been stored.
  for (const auto& trial : trials) {
    Arm& arm = run_.arms[trial.request.arm];
    const Examination found =
        trial.examination ? *trial.examination : examiner_.examine(trial, arm.conditions.driver_cuda);
    if (add_to_arm(found, trial, arm)) save(trial.request.arm);
  }
}

void Campaign::report_in_order(Policy& policy) {
  while (!policy.decided() && !unreported_.empty()) {
    const auto& earliest = unreported_.begin()->second.result;
    if (!earliest) return;
    run_.arms[earliest->arm].tally.add(earliest->outcome, earliest->signal, earliest->role);
    states_[earliest->arm].longest = std::max(states_[earliest->arm].longest, earliest->duration);
    if (auto& cut = run_.arms[earliest->arm].details.cut;
        cut && !is_far_longer(cut->duration, earliest->duration))
      cut.reset();
    policy.observe(*earliest);
    unreported_.erase(unreported_.begin());
  }
}

}  // namespace crashrate
