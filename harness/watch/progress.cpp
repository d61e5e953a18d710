#include "watch/progress.h"

#include "os/proc.h"
#include "os/tree.h"
#include "snapshot/launch_reader.h"

namespace crashrate {

bool JobProgress::check(pid_t job) {
  std::uint64_t marks = board_->output_end + os::proc::bytes_written(job);
  for (const auto& ring : ring_states(board_.file().parent_path())) marks += ring.launches;
  // A loop that polls may start a `sleep` each time, so a new process alone is no progress.
  for (const pid_t pid : os::descendants({}, job)) marks += os::proc::bytes_written(pid);
  const bool has_moved = std::exchange(marks_, marks) != marks;
  // Slurm's suspend and `docker pause` freeze this process too.
  const Seconds gap = std::exchange(unchecked_, {}).elapsed();
  if (gap > 5 * interval_ + Seconds(5) || std::toupper(os::proc::status(job).state) == 'T')
    quiet_.exclude(gap);
  if (has_moved) quiet_ = {};
  return has_moved;
}

}  // namespace crashrate
