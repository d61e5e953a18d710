#pragma once

#include <optional>
#include <vector>

#include "model/case.h"
#include "model/run.h"

namespace crashrate {

/// What a policy is told of one trial.
struct Observation {
  int arm = 0;
  Shows shows = Shows::no_fault;
  Role role = Role::clean;
  Outcome outcome = Outcome::passed;
  int signal = 0;
  std::vector<Group> groups;  ///< One for each of its crashes, without the stacks. None if it passed.
  Seconds duration{};
};

/// Says when to give up on an arm, because too many of its trials were set aside.
class SetAsideLimit {
 public:
  void add(bool usable) {
    ++(usable ? usable_ : set_aside_);
    in_a_row_ = usable ? 0 : in_a_row_ + 1;
  }

  /// Even if half of all trials are set aside, ten in a row come only once in a thousand tries.
  [[nodiscard]] bool is_reached() const { return in_a_row_ >= 10 || set_aside_ > (4 * usable_) + 50; }
  [[nodiscard]] std::int64_t usable() const { return usable_; }
  [[nodiscard]] std::int64_t set_aside() const { return set_aside_; }

 private:
  std::int64_t usable_ = 0;
  std::int64_t set_aside_ = 0;
  int in_a_row_ = 0;
};

/// Chooses the next trial from the results so far. A policy is pure: it knows no process, file or clock.
class Policy {
 public:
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
