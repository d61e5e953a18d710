#pragma once

#include <functional>
#include <span>

#include "execute/slurm_folder.h"
#include "execute/slurm_queue.h"
#include "model/launch.h"
#include "model/machine.h"
#include "os/deadline.h"

namespace crashrate {

/// A task that was submitted.
struct SlurmTask {
  std::string id;
  std::string stem;  ///< The path of its files, without their endings.
  int absences = 0;

  /// A network file system may show its last files a little after Slurm has dropped it.
  [[nodiscard]] bool is_gone() const { return absences >= 2; }
  /// The end of its log, to follow an error.
  [[nodiscard]] std::string log_tail() const;
};

/// One run's use of Slurm: its folder, its jobs, and the kind of node that they get.
class Cluster {
 public:
  Cluster(const SlurmPlan& plan, const std::string& run_id, fs::path folder,
          std::function<void(const std::string&)> notify);

  /// Asks a node, since the coordinator's own machine may have no GPU. Call this first, with the run claimed.
  const Machine& machine();

  /// As one job array.
  std::vector<SlurmTask> submit(std::span<const Batch> batches);

  /// If it is time to ask Slurm, notes which tasks it no longer has. Throws Error if one refused its node.
  void look_for(std::span<SlurmTask* const> tasks);

  void cancel_all();
  /// Call this when the run will not be resumed. Until then, records that were not imported stay.
  void remove_folder() const;

  [[nodiscard]] const SlurmPlan& plan() const { return plan_; }
  [[nodiscard]] const SlurmFolder& folder() const { return folder_; }

 private:
  void set_up();
  void survey();

  SlurmPlan plan_;
  std::string job_name_;
  SlurmQueue queue_;
  SlurmFolder folder_;
  std::function<void(const std::string&)> notify_;
  std::optional<Machine> machine_;
  os::Stopwatch since_submitted_;
  os::Stopwatch since_asked_;
  std::string last_news_;
};

}  // namespace crashrate
