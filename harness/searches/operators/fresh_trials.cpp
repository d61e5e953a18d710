#include "searches/operators/fresh_trials.h"

#include "searches/search.h"

namespace crashrate {
namespace {

class FreshTrials final : public Policy {
 public:
  FreshTrials(int arm, FreshQuota quota, DeviceFaults& device_faults)
      : arm_(arm), quota_(quota), device_faults_(device_faults) {}

  std::optional<int> next() override {
    return std::exchange(is_running_, true) ? std::nullopt : std::optional(arm_);
  }

  void observe(const Observation& trial) override {
    is_running_ = false;
    ++trials_;
    has_device_fault_ = trial.outcome == Outcome::gpu_fault;
    if (has_device_fault_) device_faults_.add();
    const bool has_raised =
        trial.outcome == Outcome::failed && !trial.groups.front().ending.exception.empty();
    if (first_fault == 0 && (trial.shows == Shows::fault || (quota_.takes_exception && has_raised)))
      first_fault = trials_;
    limit_.add(trial.shows != Shows::nothing);
  }

  bool decided() const override {
    return trials_ >= (first_fault == 0 ? quota_.without_fault : quota_.with_fault) ||
           (first_fault == 0 && limit_.is_reached()) || (has_device_fault_ && device_faults_.left() <= 0);
  }

  std::int64_t first_fault = 0;

 private:
  int arm_;
  FreshQuota quota_;
  DeviceFaults& device_faults_;
  std::int64_t trials_ = 0;
  bool is_running_ = false;
  bool has_device_fault_ = false;
  SetAsideLimit limit_;
};

}  // namespace

std::optional<TrialRecord> run_fresh_trials(Campaign& campaign, int arm, FreshQuota quota,
                                            DeviceFaults& device_faults) {
  FreshTrials policy(arm, quota, device_faults);
  campaign.drive(policy, 1);
  const Stop stop = policy.first_fault != 0 && quota.with_fault == 1 ? Stop::first_fault : Stop::adaptive;
  campaign.stop_arm(arm, policy.decided() ? stop : Stop::time_budget);
  if (!policy.decided()) throw OutOfTime();
  if (policy.first_fault == 0) return std::nullopt;
  return campaign.store().load_trial(campaign.stored(), arm, policy.first_fault);
}

}  // namespace crashrate
