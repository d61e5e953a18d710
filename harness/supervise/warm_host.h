#pragma once

#include "supervise/trial.h"

namespace crashrate {

/// A command that has Python run a script or a module.
struct PythonCall {
  Strings interpreter;
  Strings arguments;  ///< The script or "-m" is first.
};

std::optional<PythonCall> python_call_in(const os::Spawn& spawn);

/// A Python that has imported a workload's installed modules, and is forked for each trial. Any fence must be
/// Landlock's, since overlays cannot drop one trial's changes and keep the process.
class WarmHost {
 public:
  /// `spawn` is that of the first trial. `scratch` holds the private folders of all.
  WarmHost(const Launch& launch, os::Spawn spawn, const fs::path& scratch);
  WarmHost(const WarmHost&) = delete;
  WarmHost& operator=(const WarmHost&) = delete;
  ~WarmHost();

  /// As the function of that name. If the host cannot fork it, the trial has a `start_failure`.
  std::optional<FinishedTrial> run_trial(const os::Spawn& spawn, const Launch& launch, const fs::path& tmp,
                                         const Controls& controls, StackTools& tools);
  [[nodiscard]] const CallWatch& calls() const { return calls_; }
  /// Whether something has ended it since it was ready, so that another may do better.
  [[nodiscard]] bool has_died() const;

 private:
  std::optional<std::string> wait_for(char kind, Seconds timeout, const os::Fd& coordinator = {});
  std::optional<pid_t> fork_trial(const os::Spawn& spawn);

  CallWatch calls_;
  os::Pipe output_ = os::make_pipe();
  std::optional<os::Channel> channel_;
  std::optional<os::Child> host_;
  Strings modules_;  ///< The first message, until it is sent.
  bool is_ready_ = false;
  std::string obstacle_;
};

}  // namespace crashrate
