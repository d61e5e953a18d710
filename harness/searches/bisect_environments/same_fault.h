#pragma once

#include "searches/bisect_environments/minimize.h"
#include "searches/followed_fault.h"
#include "searches/search.h"
#include "stats/interval.h"

namespace crashrate {

/// Learns the fault of one environment, and then tells whether others show the same. Each costs an install,
/// so unlike the reducer it settles each by the full rule at once.
class SameFault {
 public:
  /// Runs the case until its rate is known well enough, or `cap` trials. Unless the case has a match, its
  /// commonest bug becomes the fault. Both calls throw Inconclusive, also when time runs out.
  SameFault(Campaign& campaign, const Case& faulting, std::optional<std::int64_t> cap);

  /// One matching fault shows that it faults. To be clean it must pass `passes()` times.
  Shows test(const Case& spec) { return test(campaign_.add_arm(looking_for_it(spec))); }

  /// The two halves of that, for a caller that prepares the arm itself.
  [[nodiscard]] Case looking_for_it(const Case& spec) const { return fault_.looking_for_it(spec); }
  Shows test(int arm);

  /// Enough that the first case, at the lower bound of its rate, would have faulted with 99% probability.
  [[nodiscard]] std::int64_t passes() const { return passes_; }

  [[nodiscard]] const FollowedFault& fault() const { return fault_; }

 private:
  void run_to_end(Policy& policy, int arm, const std::function<Stop()>& why);

  Campaign& campaign_;
  FollowedFault fault_;
  std::int64_t passes_ = 0;
};

}  // namespace crashrate
