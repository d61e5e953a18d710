#pragma once

#include <optional>

#include "model/case.h"

namespace crashrate {

/// What a policy is told of one trial.
struct Observation {
  int arm = 0;
  Evidence evidence = Evidence::free;
  Role role = Role::clean;
  Outcome outcome = Outcome::passed;
  int signal = 0;
  std::string signature;
};

/// After this many, an arm is taken to be one that cannot work. Even with half of its trials set aside, a
/// working arm gets there once in a thousand tries.
inline constexpr int most_set_aside_in_a_row = 10;

/// Chooses the next trial from the results so far. A policy is pure: it knows no process, file or clock.
class Policy {
 public:
  Policy() = default;
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;
  virtual ~Policy() = default;

  /// The arm of a trial, which is then started. Nothing if it wants no more until it has seen more.
  virtual std::optional<int> next() = 0;

  /// Results come in the order in which their trials were started. Crashes can finish sooner than passes, so
  /// the order of finishing would bias any rule for stopping.
  virtual void observe(const Observation& trial) = 0;

  /// Whether it has its answer. It then sees no more, and the trials under way are cancelled.
  [[nodiscard]] virtual bool decided() const = 0;
};

}  // namespace crashrate
