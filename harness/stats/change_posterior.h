#pragma once

#include <array>
#include <vector>

#include "stats/interval.h"

namespace crashrate::stats {

/// Where along a row of versions a fault's rate is high: everywhere, on one side of a step, or within a
/// window. It sums over the rates, so that neither they nor the direction need be known. Each reading costs
/// time in proportion to the number of versions.
class ChangePosterior {
 public:
  /// The high rate holds from `first` to `last`, and a low one, or none, elsewhere.
  struct Shape {
    int first = 0;
    int last = 0;
    double posterior = 0;
  };

  struct Reading {
    Shape best;
    std::vector<double> change;  ///< For each version, the probability that it differs from the one before.
    std::vector<double> information;  ///< For each version, what one more trial is expected to teach.
  };

  /// The rates are 0, ten whose odds double from 1:128 to 4:1, and 1.
  static constexpr int rate_count = 12;

  explicit ChangePosterior(int versions);

  void set(int version, Count count);
  [[nodiscard]] Reading read() const;

 private:
  /// Of each version's trials at each rate, as a share of the best. Thousands of trials underflow a double.
  std::array<std::vector<long double>, rate_count> likelihoods_;
};

}  // namespace crashrate::stats
