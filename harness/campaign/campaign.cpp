#include "campaign/campaign.h"

#include <random>

#include "model/error.h"
#include "os/deadline.h"
#include "os/signals.h"

namespace crashrate {

Run new_run(std::string kind, Words command_line, double confidence) {
  const Seconds now = unix_now();
  const auto id = fmt::format("{}-{:06x}", format_time(now, "%Y%m%d-%H%M%S"), std::random_device()() >> 8);
  return {id, std::move(kind), now, std::move(command_line), CRASHRATE_VERSION, confidence};
}

// With a 30-bit base, every trial's seed fits the 32 bits that NumPy and others accept.
Campaign::Campaign(Run run, World world, Store& store, Listener& listener)
    : run_(std::move(run)),
      world_(std::move(world)),
      store_(store),
      listener_(listener),
      seed_(std::random_device()() >> 2) {}

int Campaign::add_arm(Case spec) {
  spec.seed = spec.seed.value_or(seed_);
  Arm arm{.spec = std::move(spec)};
  Source source;
  try {
    Prepared prepared = world_.prepare(arm.spec);
    arm.conditions = std::move(prepared.conditions);
    arm.insights.notes = std::move(prepared.notes);
    prepared.launch.keeping.folder = store_.files_folder(run_.id);
    source.launch = std::make_shared<const Launch>(std::move(prepared.launch));
  } catch (const Unavailable& missing) {
    arm.stop = Stop::skipped;
    arm.reason = missing.what();
  }
  const int index = static_cast<int>(run_.arms.size());
  if (key_) store_.save_arm(*key_, index, arm);
  run_.arms.push_back(std::move(arm));
  sources_.push_back(std::move(source));
  return index;
}

RunKey Campaign::stored() {
  if (!key_) key_ = store_.add_run(run_);
  return *key_;
}

void Campaign::stop_arm(int arm, Stop stop) {
  run_.arms.at(arm).stop = stop;
  store_.save_arm(stored(), arm, run_.arms[arm]);
}

void Campaign::set_insights(int arm, Insights insights) {
  run_.arms.at(arm).insights = std::move(insights);
  store_.save_arm(stored(), arm, run_.arms[arm]);
}

TrialRecord Campaign::run_aside(int arm, std::int64_t number, const Launch& launch) {
  const auto executor = world_.executor(1);
  executor->start({0, arm, number, run_.arms.at(arm).spec.seed.value_or(0) + number},
                  std::make_shared<const Launch>(launch));
  std::vector<TrialRecord> finished;
  for (; finished.empty(); os::throw_if_interrupted()) finished = executor->wait(Seconds(0.1));
  if (!finished.front().obstacle.empty()) throw Error("{}", finished.front().obstacle);
  return finished.front();
}

void Campaign::drive(Policy& policy, int jobs, const Limits& limits) {
  stored();
  longest_ = {};
  stalled_ = false;
  const auto executor = world_.executor(jobs);
  const auto wind_up = [&] {
    listener_.paused();
    record(executor->cancel());
  };
  try {
    run_trials(policy, *executor, limits);
  } catch (...) {
    wind_up();
    throw;
  }
  wind_up();
  report_in_order(policy);
  for (const auto& [sequence, trial] : std::exchange(unreported_, {})) {
    stalled_ |= !trial.result && trial.age.elapsed() > 3 * longest_ + Seconds(1);
    if (trial.result && policy.decided()) store_.leave_uncounted(stored(), trial.request);
  }
}

void Campaign::run_trials(Policy& policy, Executor& executor, const Limits& limits) {
  const os::Stopwatch clock;
  const auto within = [&](const std::optional<Seconds>& limit) { return !limit || clock.elapsed() < *limit; };
  while (!policy.decided() && within(limits.budget)) {
    os::throw_if_interrupted();
    while (within(limits.turn) && executor.has_room()) {
      const auto arm = policy.next();
      if (!arm) break;
      start(executor, *arm);
    }
    if (unreported_.empty()) return;
    record(executor.wait(Seconds(0.1)));
    report_in_order(policy);
    listener_.advanced(run_, latest_arm_);
    if (!obstacle_.empty()) throw Error("{}", obstacle_);
  }
}

void Campaign::start(Executor& executor, int arm) {
  Source& source = sources_.at(arm);
  const std::int64_t number = ++source.started;
  const TrialRequest request{++sequence_, arm, number, run_.arms[arm].spec.seed.value_or(0) + number};
  unreported_[request.sequence] = {request};
  latest_arm_ = arm;
  executor.start(request, source.launch);
}

void Campaign::record(const std::vector<TrialRecord>& trials) {
  for (const auto& trial : trials) {
    const Arm& arm = run_.arms.at(trial.request.arm);
    const Ending& ending = trial.ending;
    const Role role = role_of(trial, arm.spec);
    store_.add_trial(stored(), trial, role);
    longest_ = std::max(longest_, trial.duration);
    unreported_.at(trial.request.sequence).result = {trial.request.arm, role, ending.outcome, ending.signal,
                                                     ending.signature};
    if (obstacle_.empty()) obstacle_ = trial.obstacle;
  }
  // Examining runs other programs, which an interrupt ends, so it comes after every trial has been stored.
  for (const auto& trial : trials) {
    Arm& arm = run_.arms[trial.request.arm];
    if (examiner_.examine(trial, arm)) store_.save_arm(stored(), trial.request.arm, arm);
  }
}

void Campaign::report_in_order(Policy& policy) {
  while (!policy.decided() && !unreported_.empty()) {
    const auto& earliest = unreported_.begin()->second.result;
    if (!earliest) return;
    run_.arms[earliest->arm].tally.add(earliest->outcome, earliest->signal, earliest->role);
    policy.observe(*earliest);
    unreported_.erase(unreported_.begin());
  }
}

}  // namespace crashrate
