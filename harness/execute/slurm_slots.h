#pragma once

#include <list>

#include "execute/cluster.h"
#include "execute/executor.h"

namespace crashrate {

/// Runs trials as tasks of Slurm job arrays, a batch to each. A task that ends early has its unrecorded
/// trials sent again. Only this process writes to the store.
class SlurmSlots final : public Executor {
 public:
  /// `jobs` is the number of trials at once within each task.
  SlurmSlots(Cluster& cluster, int jobs) : cluster_(cluster), jobs_(jobs) {}
  SlurmSlots(const SlurmSlots&) = delete;
  SlurmSlots& operator=(const SlurmSlots&) = delete;
  ~SlurmSlots() override;

  bool has_room() const override;
  void start(const TrialRequest& request, const std::shared_ptr<const Launch>& launch) override;
  std::vector<TrialRecord> wait(Seconds timeout) override;
  Seconds longest_running() const override;
  std::vector<TrialRecord> cancel() override;

 private:
  struct QueuedBatch {
    std::vector<TrialRequest> awaited;
    std::vector<TrialRequest> imported;
    std::optional<SlurmTask> task;  ///< Nothing until it is submitted.
    int fruitless = 0;              ///< Tasks in a row that ended without a record.
    bool sent_again = false;
    std::optional<os::Stopwatch> silence;  ///< Since its task started, or last gave a record.
  };

  void import_records();
  void submit_new();
  void replace_lost();
  void clear_away(const QueuedBatch& queued) const;

  Cluster& cluster_;
  int jobs_;
  std::map<int, Launch> launches_;  ///< By arm.
  std::list<QueuedBatch> batches_;
  std::vector<TrialRecord> finished_;
  os::Stopwatch since_listed_;
};

}  // namespace crashrate
