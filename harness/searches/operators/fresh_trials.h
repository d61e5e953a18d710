#pragma once

#include "searches/operators/warm_tester.h"

namespace crashrate {

/// When an arm of fresh trials has had enough.
struct FreshQuota {
  std::int64_t without_fault = 1;  ///< If none has been the fault.
  std::int64_t with_fault = 1;
  bool takes_exception = false;  ///< A trial that ends with an exception is taken for the fault.
};

/// Runs the arm one trial at a time. Returns the first that was the fault, if any. Throws OutOfTime.
std::optional<TrialRecord> run_fresh_trials(Campaign& campaign, int arm, FreshQuota quota,
                                            DeviceFaults& device_faults);

}  // namespace crashrate
