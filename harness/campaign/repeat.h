#pragma once

#include "campaign/policy.h"
#include "model/run.h"

namespace crashrate {

/// The policy of `run` for one arm: a fixed number of trials, or trials until the first fault.
class Repeat final : public Policy {
 public:
  Repeat(int arm, const Case& spec);

  std::optional<int> next() override;
  void observe(const Observation& trial) override;
  [[nodiscard]] bool decided() const override { return stop_ != Stop::unfinished; }
  [[nodiscard]] Stop stop() const { return stop_; }

 private:
  int arm_;
  std::optional<std::int64_t> planned_;
  bool until_fault_;
  std::int64_t started_ = 0;
  std::int64_t observed_ = 0;
  std::int64_t set_aside_in_a_row_ = 0;
  Stop stop_ = Stop::unfinished;
};

}  // namespace crashrate
