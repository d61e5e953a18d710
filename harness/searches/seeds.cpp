#include "searches/seeds.h"

#include <cmath>

#include "explain/bug.h"
#include "os/variables.h"
#include "searches/run/policies.h"
#include "searches/run/run_cases.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

constexpr auto hash_seed = "PYTHONHASHSEED";
constexpr auto trial_seed = "CRASHRATE_SEED";

/// Runs an arm until a trial is not the fault, or enough have been.
class EveryTime final : public Policy {
 public:
  EveryTime(int arm, std::int64_t enough) : arm_(arm), enough_(enough) {}

  std::optional<int> next() override {
    // The first usually settles it, so no other starts beside it.
    if (started_ == enough_ || (started_ == 1 && faults_ == 0)) return std::nullopt;
    ++started_;
    return arm_;
  }
  void observe(const Observation& trial) override {
    has_missed_ |= trial.shows != Shows::fault;
    faults_ += has_missed_ ? 0 : 1;
  }
  bool decided() const override { return has_missed_ || holds(); }
  [[nodiscard]] bool holds() const { return faults_ == enough_; }

 private:
  int arm_;
  std::int64_t enough_;
  std::int64_t started_ = 0;
  std::int64_t faults_ = 0;
  bool has_missed_ = false;
};

class PinSearch {
 public:
  PinSearch(Campaign stage, const Arm& arm, std::int64_t enough)
      : stage_(std::move(stage)), spec_(arm.spec), enough_(enough) {
    if (spec_.counting.match.empty()) spec_.counting.match = {commonest_bug(arm.groups, false)};
    spec_.options.jobs = arm.conditions.options.jobs;
    spec_.after_fault = {};
    spec_.schedule = {
        .searched = true, .seed = fresh_seed(spec_) + (1 << 24), .spread = spec_.schedule.spread};
  }

  Pins try_values(const Variables& values) {
    const int arm = stage_.add_arm(pinned(spec_, values));
    if (!stage_.is_prepared(arm)) return {};
    EveryTime policy(arm, enough_);
    stage_.drive(policy, spec_.options.jobs);
    stage_.stop_arm(arm, Stop::adaptive);
    return policy.holds() ? Pins{values, {stage_.run().id, arm}, enough_} : Pins{};
  }

  /// The seed of a fault among trials in which every Python has the same one for its hashes.
  std::optional<std::int64_t> fault_with_shared_seed(std::int64_t most) {
    Case spec = spec_;
    spec.work.env[hash_seed] = "{seed}";
    spec.schedule.seed = *spec.schedule.seed % (1U << 31);
    const int arm = stage_.add_arm(spec);
    if (!stage_.is_prepared(arm)) return std::nullopt;
    RepeatPolicy policy(arm, most, true);
    stage_.drive(policy, spec.options.jobs);
    stage_.stop_arm(arm, Stop::adaptive);
    const Arm& tried = stage_.run().arms[arm];
    return tried.faults() == 0 ? std::nullopt : std::optional(*spec.schedule.seed + tried.tally.finished());
  }

 private:
  Campaign stage_;
  Case spec_;
  std::int64_t enough_;
};

}  // namespace

Case pinned(Case spec, const Variables& values) {
  for (const auto& [name, value] : values) {
    spec.work.env[name] = value;
    spec.work.pinned.push_back(name);
  }
  return spec;
}

Pins find_pins(Campaign& campaign, const Arm& arm, Seeds which, Seconds budget) {
  constexpr double chance_of_a_false_pin = 0.001;
  constexpr std::int64_t most_in_a_row = 60;
  const stats::Interval rate = stats::clopper_pearson({arm.faults(), arm.tally.trials()}, 0.95);
  const double needed = std::ceil(std::log(chance_of_a_false_pin) / std::log(std::min(rate.upper, 0.99)));
  if (arm.faults() == 0 || needed > most_in_a_row || !arm.spec.work.pinned.empty()) return {};
  const auto is_free = [&](const char* name) {
    return !to_integer(os::lookup(arm.conditions.variables, name));
  };
  const Group& first = arm.groups.front();
  const std::int64_t seed = arm.spec.schedule.seed.value_or(0) + first.first_trial;
  const bool has_hashes = is_free(hash_seed) && kind_of(arm.spec.work).runs_python(arm.spec);
  Variables both;
  if (has_hashes) both[hash_seed] = hash_seed_for(seed);
  if (which == Seeds::all && is_free(trial_seed)) both[trial_seed] = std::to_string(seed);
  if (both.empty()) return {};

  RunCases record;
  record.finished = true;  // Only its own run can take it further.
  Campaign stage = campaign.stage("seeds", record.stored());
  stage.limit_time(budget);
  PinSearch search(std::move(stage), arm, std::max<std::int64_t>(10, std::llround(needed)));
  Pins found = search.try_values(both);
  for (const auto& one : found.values.size() > 1 ? both : Variables{}) {
    if (Pins alone = search.try_values({one}); !alone.values.empty()) return alone;
  }
  // Only a trial's first Python has had its seed chosen, and only if the trial was traced.
  const auto& processes = first.ending.processes;
  if (!found.values.empty() || !has_hashes || (!processes.empty() && processes.front().is_root)) return found;
  const auto other =
      search.fault_with_shared_seed(std::min<std::int64_t>(100, 4 * arm.tally.trials() / arm.faults()));
  return other ? search.try_values({{hash_seed, std::to_string(*other)}}) : Pins{};
}

Strings pin_sentences(const Pins& pins) {
  Strings settings;
  for (const auto& [name, value] : pins.values) add_to(settings, "{}={}", name, value);
  if (settings.empty()) return {};
  return {fmt::format("It depends on a seed: with {} it showed in all of {}.", join(settings, " "),
                      counted(pins.trials, "run"))};
}

}  // namespace crashrate
