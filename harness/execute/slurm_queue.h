#pragma once

#include <functional>
#include <optional>
#include <set>

#include "base/text.h"
#include "base/time.h"

namespace crashrate {

/// How long Slurm will let a task run on; nothing if it has no limit, or Slurm does not say.
std::optional<Seconds> time_left_to(const std::string& task);

/// One run's jobs, as Slurm's own commands see them. They carry a name that no other run has.
class SlurmQueue {
 public:
  using Notify = std::function<void(const std::string&)>;
  SlurmQueue(std::string job_name, Strings options, Notify notify);

  /// Returns the id of each task. Its output goes to INDEX.log beside the script. It waits for a controller
  /// that does not answer, for ten minutes. Throws Error.
  Strings submit(const fs::path& script, std::size_t tasks);

  /// By the id of each task that has not ended, such as "17_2" or "17_2 on CLUSTER": why it waits, if it
  /// does. Nothing if Slurm does not answer, which says nothing of the tasks.
  [[nodiscard]] std::optional<Variables> tasks() const;

  /// Whether none is left.
  [[nodiscard]] bool cancel_all() const;

 private:
  struct Array {
    std::string id;
    std::string cluster;  ///< Empty for the local one.
  };

  /// The fields of each of the run's jobs on the cluster, a line for each; nothing if it does not answer.
  [[nodiscard]] std::optional<Strings> list(const std::string& cluster, const Strings& options) const;
  [[nodiscard]] std::set<std::string> possible_clusters() const;
  /// The array that runs the script, with no id if there is none; nothing if Slurm does not say.
  [[nodiscard]] std::optional<Array> find(const fs::path& script) const;
  Array send(const Strings& command);

  std::string name_;
  Strings options_;
  Notify notify_;
  std::set<std::string> clusters_;  ///< Those that have taken a job.
};

}  // namespace crashrate
