#pragma once

#include <set>

#include "campaign/policy.h"
#include "explain/bug.h"
#include "model/run.h"
#include "stats/sequential.h"

namespace crashrate {

/// A policy that runs one arm by itself.
class ArmPolicy : public Policy {
 public:
  bool decided() const final { return stop() != Stop::unfinished; }
  [[nodiscard]] virtual Stop stop() const = 0;
  [[nodiscard]] virtual GateResult result() const { return {}; }
};

/// A fixed number of trials, or trials until the first fault.
class RepeatPolicy final : public ArmPolicy {
 public:
  RepeatPolicy(int arm, std::optional<std::int64_t> planned, bool until_fault = false)
      : arm_(arm), planned_(planned), until_fault_(until_fault) {}

  /// It starts no trial beyond this many, until it is given another number.
  void pause_at(std::int64_t trials) { pause_at_ = trials; }

  /// It gives up if its first few trials all fail, or do not run.
  void be_impatient() { impatient_ = true; }

  std::optional<int> next() override;
  void observe(const Observation& trial) override;
  Stop stop() const override { return stop_; }

 private:
  bool impatient_ = false;
  int arm_;
  std::optional<std::int64_t> planned_;
  bool until_fault_;
  std::optional<std::int64_t> pause_at_;
  std::int64_t started_ = 0;
  std::int64_t observed_ = 0;
  std::int64_t set_aside_in_a_row_ = 0;
  Stop stop_ = Stop::unfinished;
};

/// The policy of `run` for an arm with a gate. Trials that neither pass nor are the fault are set aside.
class GatePolicy final : public ArmPolicy {
 public:
  /// `rivals` counts the run's tolerating gates. Unless `known` is empty, a fault outside it fails the gate
  /// of a known crash.
  GatePolicy(int arm, const Case& spec, double confidence, std::int64_t rivals, KnownBugs known = {});

  std::optional<int> next() override;
  void observe(const Observation& trial) override;
  Stop stop() const override { return stop_; }
  GateResult result() const override { return result_; }

 private:
  [[nodiscard]] const Group* new_crash_in(const Observation& trial) const;
  Status weigh();

  int arm_;
  std::optional<stats::ToleranceTest> tolerance_;
  bool is_known_crash_;
  bool is_tolerable_ = false;       ///< That test has passed, and is not taken up again.
  std::int64_t fewest_usable_ = 0;  ///< To show that what must not happen is rare enough.
  std::int64_t most_usable_ = 0;
  std::optional<std::int64_t> cap_;
  KnownBugs known_;
  std::int64_t started_ = 0;
  std::int64_t faults_ = 0;
  SetAsideLimit limit_;
  Stop stop_ = Stop::unfinished;
  GateResult result_;
};

}  // namespace crashrate
