#pragma once

#include <optional>

#include "base/text.h"
#include "model/trial.h"

namespace crashrate {

/// The folder through which a coordinator and its tasks talk. Each file appears whole, by a rename, and is
/// never changed or locked, so any network file system will do.
struct SlurmFolder {
  fs::path root;

  /// A copy of this program, so that nodes need no install and run the same release.
  [[nodiscard]] fs::path program() const { return root / "crashrate"; }
  /// The first node that a task got. Every other must have the same GPUs and driver.
  [[nodiscard]] fs::path machine() const { return root / "machine"; }
  /// A folder for each job array, with INDEX.batch, INDEX.log and perhaps INDEX.refusal for each task.
  [[nodiscard]] fs::path arrays() const { return root / "arrays"; }
  [[nodiscard]] fs::path records() const { return root / "records"; }
  /// A trial has one name however often it is run, so it cannot be counted twice.
  [[nodiscard]] fs::path record(const TrialRequest& trial) const {
    return records() / fmt::format("{}-{}", trial.arm, trial.number);
  }
};

/// Whether a variable describes the job that it is set in, so that trials need the task's own value.
inline bool belongs_to_job(const std::string& name) {
  return name.starts_with("SLURM") || name.starts_with("CUDA_MPS_") || name == "CUDA_VISIBLE_DEVICES" ||
         name == "GPU_DEVICE_ORDINAL" || name == "TMPDIR" || name == "HOSTNAME";
}

inline constexpr auto slurm_task_argument = "--internal-slurm-task";

/// If this process is a task of a job array, runs its batch and returns its exit code.
std::optional<int> run_slurm_task(const Strings& arguments);

}  // namespace crashrate
