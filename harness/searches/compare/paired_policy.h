#pragma once

#include <deque>
#include <functional>
#include <random>

#include "campaign/policy.h"

namespace crashrate {

enum class CompareVerdict : std::uint8_t { inconclusive, a_worse, b_worse, no_difference_shown };
constexpr auto names(CompareVerdict /*tag*/) {
  return std::to_array<std::string_view>({"inconclusive", "a-worse", "b-worse", "no-difference-shown"});
}

/// Arm A against arm B, over pairs of trials.
struct Pairing {
  int a = 0;
  int b = 0;
  CompareVerdict verdict = CompareVerdict::inconclusive;
  std::int64_t pairs = 0;
  std::int64_t only_a = 0;  ///< Pairs in which A alone faulted.
  std::int64_t only_b = 0;
  std::int64_t set_aside = 0;  ///< Further pairs, in which a trial neither passed nor was the fault.
};

/// Compares each arm with the first. Every round runs each undecided arm once, in random order, so that a
/// machine whose rate drifts treats them alike.
class PairedPolicy final : public Policy {
 public:
  static constexpr std::int64_t usual_cap = 500;

  /// It keeps the pairings up to date; all have the same arm A. `alpha` is for each, and `cap` counts pairs.
  PairedPolicy(const std::vector<Pairing*>& pairings, double alpha, std::int64_t cap, std::uint64_t seed,
               std::function<Shows(const Observation&)> judge = &Observation::shows);

  std::optional<int> next() override;
  void observe(const Observation& trial) override;
  bool decided() const override;

 private:
  struct Rival {
    Pairing& pairing;
    bool open = true;
    SetAsideLimit limit;
    std::deque<Shows> unpaired_a;
    std::deque<Shows> unpaired_b;
  };

  void add_pair(Rival& rival, Shows a, Shows b) const;

  std::vector<Rival> rivals_;
  std::function<Shows(const Observation&)> judge_;
  double threshold_;
  std::int64_t cap_;
  std::int64_t rounds_ = 0;
  std::mt19937_64 random_;
  std::vector<int> round_;  ///< The arms that are yet to start in this round.
};

}  // namespace crashrate
