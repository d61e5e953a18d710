#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "campaign/policy.h"
#include "model/case.h"

namespace crashrate {

/// The one fault that a search follows from case to case.
struct FollowedFault {
  std::optional<Match> match;  ///< Nothing if the user's own --match says what it is.
  std::string signature;       ///< Its commonest.
  std::int64_t trials = 0;     ///< Of those that it was learnt from, how many showed it.
  std::string manner;          ///< That all of those shared, if the fault is followed within one build.

  [[nodiscard]] std::string bug() const { return match && match->kind == MatchKind::bug ? match->value : ""; }
  [[nodiscard]] bool shows_in(const Observation& trial) const;
  [[nodiscard]] Case looking_for_it(Case spec) const;
};

/// The bug, or else the signature, that most of these trials of the case have.
FollowedFault commonest_fault(const std::vector<Observation>& trials, const Case& spec, bool across_builds,
                              MatchKind kind = MatchKind::bug);

/// Runs one arm, and keeps its trials, until `is_enough` holds at a fault or `cap` of them are usable.
class Sampling final : public Policy {
 public:
  Sampling(int arm, std::int64_t cap, std::function<bool(const Sampling&)> is_enough)
      : arm_(arm), cap_(cap), is_enough_(std::move(is_enough)) {}

  std::optional<int> next() override;
  void observe(const Observation& trial) override;
  bool decided() const override { return enough_ || limit.usable() == cap_ || limit.is_reached(); }

  /// Says which trials that fail have still gone far enough to show the fault.
  std::function<bool(const Observation&)> is_harmless = [](const Observation&) { return false; };
  SetAsideLimit limit;
  std::vector<Observation> trials;

 private:
  int arm_;
  std::int64_t cap_;
  std::function<bool(const Sampling&)> is_enough_;
  std::int64_t started_ = 0;
  bool enough_ = false;
};

}  // namespace crashrate
