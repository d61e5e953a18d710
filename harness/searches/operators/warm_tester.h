#pragma once

#include "campaign/campaign.h"
#include "operators/replay.h"
#include "searches/reduce/reducer.h"

namespace crashrate {

/// Counts the faults that a search has really caused on the GPU.
class DeviceFaults {
 public:
  /// One more might be one too many.
  struct UsedUp : Inconclusive {
    using Inconclusive::Inconclusive;
  };

  DeviceFaults(std::int64_t& count, std::int64_t most) : count_(count), most_(most) {}

  void add() { ++count_; }
  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] std::int64_t left() const { return most_ - count_; }
  /// Before work that may fault. Throws UsedUp unless `kept` would still be left after that.
  void require_one(std::int64_t kept = 0) const;

 private:
  std::int64_t& count_;
  std::int64_t most_;
};

/// What a candidate must do to be taken for the fault.
struct WarmTarget {
  Ending ending;
  std::string exception;  ///< And its message, for a trial that failed.
  std::string message;
};

/// Runs candidates in one Python that has imported torch, which takes milliseconds and not seconds. It sees
/// no stack, so its answers only choose what to try next in a fresh trial.
///
/// For a fault on the GPU that Python runs under compute-sanitizer, which stops a bad access before the GPU
/// makes it.
class WarmTester final : public Tester {
 public:
  /// `launch` is that of a Python script. The candidates are run in `folder`, and their files of real values
  /// are to be put there.
  WarmTester(Campaign& campaign, Launch launch, fs::path folder, WarmTarget target,
             DeviceFaults& device_faults);
  WarmTester(const WarmTester&) = delete;
  WarmTester& operator=(const WarmTester&) = delete;
  ~WarmTester() override { stop(); }

  void run(const Strings& candidates, const Quota& quota) override;
  Seen seen(const std::string& candidate) const override;

  /// From now on it counts as another crash.
  void refuse(const std::string& candidate) { seen_[candidate] = {{0, most_trials}, most_trials}; }
  [[nodiscard]] bool uses_sanitizer() const { return !sanitizer_.empty(); }
  [[nodiscard]] std::int64_t trials() const { return trials_; }
  /// The latest error of a candidate that was not the fault.
  [[nodiscard]] const std::string& last_failure() const { return last_failure_; }
  /// It starts again when it is next needed.
  void stop();

 private:
  struct Answer {
    int signal = 0;
    std::string exception;
    std::string message;
    std::string report;  ///< compute-sanitizer's.
  };

  void start(const OperatorReplay& replay);
  Answer attempt(const OperatorReplay& replay);
  Answer ask(const std::string& script);
  [[nodiscard]] bool is_the_fault(const Answer& answer) const;

  Campaign& campaign_;
  Launch launch_;
  fs::path folder_;
  WarmTarget target_;
  DeviceFaults& device_faults_;
  fs::path sanitizer_;
  std::unique_ptr<Executor> server_;
  int asked_ = 0;
  std::int64_t log_read_ = 0;
  std::int64_t trials_ = 0;
  Strings settings_;  ///< Of the last candidate.
  std::string last_failure_;
  std::map<std::string, Seen> seen_;
};

}  // namespace crashrate
