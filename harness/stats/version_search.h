#pragma once

#include <optional>

#include "stats/change_posterior.h"

namespace crashrate::stats {

/// Chooses which version to try next, and says when one answer holds enough of the posterior.
class VersionSearch {
 public:
  /// A change of rate between two versions, with only unusable ones between them.
  struct Edge {
    int before = 0;
    int after = 0;
    bool rises = false;

    bool operator==(const Edge&) const = default;
  };

  struct Finding {
    bool any_fault = false;
    std::vector<Edge> edges;  ///< None if the rate is the same throughout, and two for a window.
    double posterior = 0;
  };

  VersionSearch(int versions, double gamma);
  /// Searches only those on `line`, which is in order.
  VersionSearch(int versions, std::vector<int> line, double gamma);

  /// What it takes to get a version ready that has had no trial, as a number of trials.
  void set_cost_of_new(double trials) { cost_of_new_ = trials; }

  /// Replaces what is known of a version.
  void set(int version, Count count);

  /// The version cannot be tried, and leaves the hypotheses. Kept in, it would make the search endless.
  void drop(int version);
  [[nodiscard]] int usable() const { return static_cast<int>(usable_.size()); }

  /// The version for one more trial. At least two must be usable, here and below.
  int choose();

  [[nodiscard]] std::optional<Finding> finding() const;
  /// The likeliest answer so far, whatever its probability.
  [[nodiscard]] Finding likeliest() const;

  /// The probability that the rate changes just before this version.
  [[nodiscard]] double change_at(int version) const;

 private:
  [[nodiscard]] const ChangePosterior::Reading& reading() const;
  [[nodiscard]] bool any_fault() const;
  [[nodiscard]] std::int64_t clean_at_each_end() const;
  int look_for_first_fault();

  double gamma_;
  double cost_of_new_ = 0;
  std::vector<Count> counts_;
  std::vector<int> usable_;
  ChangePosterior posterior_;  ///< Over the usable versions.
  mutable std::optional<ChangePosterior::Reading> reading_;
  int current_ = -1;
  int looks_ = 0;
  int end_looks_ = 0;
};

}  // namespace crashrate::stats
