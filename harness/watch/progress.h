#pragma once

#include "os/deadline.h"
#include "watch/board.h"

namespace crashrate {

/// Tells for how long a job has shown no sign of work: output, a launch on a GPU, or a write by the main
/// thread of any of its processes. Other threads write heartbeats and metrics also in a job that hangs.
class JobProgress {
 public:
  JobProgress(const Board& board, Seconds interval) : board_(board), interval_(interval) {}

  [[nodiscard]] bool is_due() const { return unchecked_.elapsed() >= interval_; }
  /// Returns whether there has been any since the last call. The time for which the job is stopped does not
  /// count.
  bool check(pid_t job);
  /// For a sign that was found in another way.
  void note_sign(Seconds ago) { quiet_.exclude(std::max(quiet() - ago, Seconds::zero())); }
  [[nodiscard]] Seconds quiet() const { return quiet_.elapsed(); }

 private:
  const Board& board_;
  Seconds interval_;
  std::uint64_t marks_ = 0;
  os::Stopwatch quiet_;
  os::Stopwatch unchecked_;
};

}  // namespace crashrate
