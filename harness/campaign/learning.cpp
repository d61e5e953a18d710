// How a campaign comes to know the usual output of its arms.

#include "campaign/campaign.h"
#include "explain/role.h"
#include "explain/usual_output.h"
#include "explain/wrong_result.h"
#include "model/serial.h"

namespace crashrate {
namespace {

constexpr std::int64_t trials_to_learn_from = 9;

/// Runs an arm until enough of its trials have passed. They cannot be judged yet, so none counts.
class Learning final : public Policy {
 public:
  /// If it `is_hurried`, three trials are enough that are all alike, or all end badly.
  Learning(Store& store, RunKey run, int arm, std::int64_t most, bool is_hurried)
      : store_(store), run_(run), arm_(arm), most_(most), is_hurried_(is_hurried) {}

  std::optional<int> next() override {
    const std::int64_t wanted =
        is_hurried_ && seen() < fewest_to_learn_from ? fewest_to_learn_from : trials_to_learn_from;
    if (started_ >= std::min(most_, wanted + seen() - std::ssize(passes))) return std::nullopt;
    ++started_;
    return arm_;
  }

  void observe(const Observation& trial) override {
    trials.push_back(store_.load_trial(run_, arm_, seen() + 1).value());
    store_.leave_uncounted(run_, trials.back().request);
    if (trial.outcome == Outcome::passed) passes.push_back(trials.back().ending.checked_lines);
    has_device_fault_ |= trial.outcome == Outcome::gpu_fault;
  }

  bool decided() const override {
    const bool is_plain_to_see = is_hurried_ && seen() == fewest_to_learn_from &&
                                 (passes.empty() || (std::ssize(passes) == seen() &&
                                                     std::ranges::count(passes, passes.front()) == seen()));
    return is_plain_to_see || has_device_fault_ || seen() >= most_ ||
           std::ssize(passes) >= trials_to_learn_from;
  }

  std::vector<TrialRecord> trials;
  std::vector<Strings> passes;

 private:
  [[nodiscard]] std::int64_t seen() const { return std::ssize(trials); }

  Store& store_;
  RunKey run_;
  int arm_;
  std::int64_t most_;
  bool is_hurried_;
  std::int64_t started_ = 0;
  bool has_device_fault_ = false;
};

class Counter final : public Policy {
  std::optional<int> next() override { return std::nullopt; }
  void observe(const Observation& /*trial*/) override {}
  bool decided() const override { return true; }
};

/// The same for cases that must print the same.
std::string output_key(const Case& spec) {
  return fingerprint({to_text(Case{.work = spec.work, .software = spec.software}), spec.options.check_output,
                      spec.options.fast_start ? "fast" : ""},
                     8);
}

}  // namespace

UsualOutput Campaign::learn_from(int arm, Seconds budget) {
  Arm& record = run_.arms.at(arm);
  const Schedule& schedule = record.spec.schedule;
  // A reduction has hundreds of candidates, and no noise comes of taking lines away.
  const bool is_hurried =
      schedule.searched && !outputs_->empty() &&
      std::ranges::none_of(*outputs_, [](const auto& known) { return known.second.is_noisy; });
  Learning policy(store_, stored(), arm,
                  std::min(3 * trials_to_learn_from, schedule.trials.value_or(most_trials)), is_hurried);
  drive_as_it_is(policy, record.conditions.options.jobs, {.budget = budget});
  UsualOutput usual = learn_output(policy.passes);
  usual.sets_aside = schedule.searched;
  ArmState& state = states_[arm];
  state.stored_up_to = std::max(state.stored_up_to, std::exchange(state.started, 0));
  record.tally = {};
  if (!policy.decided()) return {.problem = "the time budget ran out before the usual output was known"};

  record.details.usual_output = usual;
  save(arm);
  std::optional<UsedFiles> used;
  for (auto& trial : policy.trials) {
    Ending& ending = trial.ending;
    if (ending.used && !used) used = ending.used;
    check_output(usual, ending);
    if (ending.outcome == Outcome::passed) ending.used.reset();
    if (ending.wrong_line) ending.used = used;
    store_.change_ending(stored(), trial, role_of(trial, record.spec));
  }
  return outputs_->insert_or_assign(output_key(record.spec), usual).first->second;
}

UsualOutput Campaign::usual_output_of(const Case& spec) {
  const std::string key = output_key(spec);
  if (outputs_->contains(key)) return outputs_->at(key);
  Case plain = spec;
  plain.options.provoke.clear();
  plain.schedule = {.searched = true, .seed = spec.schedule.seed, .spread = spec.schedule.spread};
  plain.counting = {.reached = spec.counting.reached};
  Campaign inner = stage("output-" + key, {.kind = "run", .answer = R"({"finished": true})"});
  inner.skips_compile_errors_ = skips_compile_errors_;
  inner.provokes_ = provokes_ || !spec.options.provoke.empty();
  const int arm = inner.add_arm(plain);
  if (!inner.is_prepared(arm)) return {.problem = inner.run_.arms[arm].reason};
  inner.learn_usual_output(arm);
  Counter counter;
  inner.replay(arm, counter);
  inner.stop_arm(arm, Stop::adaptive);
  return inner.launch_of(arm).usual_output.value();
}

void Campaign::learn_usual_output(int arm, Seconds budget) {
  const Case& spec = run_.arms.at(arm).spec;
  if (spec.options.check_output.empty() || !is_prepared(arm) || launch_of(arm).usual_output) return;
  auto usual = spec.counting.usual_output ? spec.counting.usual_output : run_.arms[arm].details.usual_output;
  if (usual && !spec.counting.usual_output) outputs_->try_emplace(output_key(spec), *usual);
  const bool is_own = spec.options.provoke.empty() && !outputs_->contains(output_key(spec));
  if (!usual) usual = is_own ? learn_from(arm, budget) : usual_output_of(spec);
  usual->sets_aside = spec.schedule.searched;
  // What the time budget has cut short is learnt when the run is resumed.
  if (spec.counting.usual_output || outputs_->contains(output_key(spec))) {
    run_.arms[arm].details.usual_output = usual;
    save(arm);
  }
  Launch launch = launch_of(arm);
  launch.usual_output = usual;
  states_[arm].launch = std::make_shared<const Launch>(std::move(launch));
}

}  // namespace crashrate
