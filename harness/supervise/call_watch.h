#pragma once

#include <optional>

#include "fence/fence.h"
#include "supervise/used_files.h"

namespace crashrate {

/// Answers the system calls that one trial's filter makes wait. It notes the files that they name, and lets
/// the fence decide, if there is one.
class CallWatch {
 public:
  /// Changes `spawn` so that the trial starts with the filter and behind the fence. A trial that is neither
  /// traced nor fenced gets no filter. Throws Unavailable if its fence cannot be had.
  CallWatch(const Launch& launch, const fs::path& tmp, os::Spawn& spawn);

  /// For the next trial among the same processes; see Fence.
  void start_over(const Launch& launch, const fs::path& tmp);

  void listen(os::Child& child) { listener_ = os::CallListener(child.take_listener()); }
  /// Readable when a call waits.
  [[nodiscard]] const os::Fd& fd() const { return listener_.fd(); }
  void answer_next();

  /// For a traced thread that has stopped for a signal. Opening a file never fails with EINTR, so it must not
  /// just because it waited here.
  void hide_interruption(pid_t tid) const;

  /// Nothing if the trial had no filter.
  [[nodiscard]] const std::optional<FileUses>& uses() const { return uses_; }
  [[nodiscard]] const std::optional<Fence>& fence() const { return fence_; }

 private:
  std::optional<Fence> fence_;
  std::optional<FileUses> uses_;
  os::CallListener listener_;
};

}  // namespace crashrate
