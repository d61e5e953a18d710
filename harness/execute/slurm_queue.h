#pragma once

#include <filesystem>
#include <optional>

#include "base/text.h"
#include "base/time.h"

namespace crashrate {

/// How long Slurm will let a task run on; nothing if it has no limit, or Slurm does not say.
std::optional<Seconds> time_left_to(const std::string& task);

/// One run's jobs, as Slurm's own commands see them. They carry a name that no other run has.
class SlurmQueue {
 public:
  SlurmQueue(std::string job_name, Words options)
      : name_(std::move(job_name)), options_(std::move(options)) {}

  /// Returns the array's id. Each task's output goes to INDEX.log beside the script. Throws Error.
  std::string submit(const std::filesystem::path& script, std::size_t tasks);

  /// By the id of each task that has not ended, such as "17_2": why it waits, if it does. Nothing if Slurm
  /// does not answer, which says nothing of the tasks.
  [[nodiscard]] std::optional<Variables> tasks() const;

  /// Whether none is left.
  [[nodiscard]] bool cancel_all() const;

 private:
  std::string name_;
  Words options_;
  Words cluster_;  ///< The option that names it, if it is not the local one.
};

}  // namespace crashrate
