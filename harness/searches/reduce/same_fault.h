#pragma once

#include "searches/reduce/minimize.h"
#include "searches/search.h"
#include "stats/interval.h"

namespace crashrate {

/// Learns the fault of one case, and then tells whether others show the same.
class SameFault {
 public:
  static constexpr std::int64_t usual_cap = 300;

  /// Runs the case until its rate is known well enough, or `cap` trials. Unless the case has a match, its
  /// commonest bug becomes the fault. Both calls throw Inconclusive, also when time runs out.
  SameFault(Campaign& campaign, const Case& faulting, std::optional<std::int64_t> cap,
            bool across_builds = false);

  /// One matching fault shows that it faults. To be clean it must pass `passes()` times.
  Shows test(const Case& spec) { return test(campaign_.add_arm(looking_for_it(spec))); }

  /// The two halves of that, for a caller that prepares the arm itself.
  [[nodiscard]] Case looking_for_it(Case spec) const;
  Shows test(int arm);

  /// Enough that the first case, at the lower bound of its rate, would have faulted with 99% probability.
  [[nodiscard]] std::int64_t passes() const { return passes_; }

  /// Runs the case a fixed number of times with other seeds, for a rate that no choice has favoured.
  /// Returns its arm.
  int measure(Case spec);

  /// The bug, and its commonest signature. Both are empty if the case had a match of its own.
  [[nodiscard]] const std::string& bug() const { return bug_; }
  [[nodiscard]] const std::string& signature() const { return signature_; }

 private:
  void run_to_end(Policy& policy, int arm, const std::function<Stop()>& why);

  Campaign& campaign_;
  std::optional<Match> match_;
  std::string bug_;
  std::string signature_;
  std::int64_t passes_ = 0;
};

}  // namespace crashrate
