#pragma once

#include <memory>
#include <set>

#include "model/trial.h"

namespace crashrate {

/// How a process ended. Neither is set while it lives, or where its end is not known.
struct ExitStatus {
  std::optional<int> code;
  int signal = 0;
};

/// A process that took a crash signal and did not carry on.
struct Crash {
  int signal = 0;                        ///< The first, where a handler has raised another.
  std::optional<std::uint64_t> address;  ///< That the fault touched.
  bool was_sent = false;                 ///< By kill or raise, and not by a fault.
  bool stack_overflow = false;
  ExitStatus exit;
  bool ended_by_handler = false;  ///< Its handler never returned, and exited with an ordinary code.
  std::string abort_message;      ///< glibc's own record, which may not have reached the job's output.
  std::string hidden_output;      ///< The end of what it wrote to a file with no name, as under pytest.
  std::string last_words;         ///< The job's last burst of output, if that came just before the fault.
  Process process;
};

/// A process that has been given a rank, or has inherited one.
struct RankProcess {
  int pid = 0;
  int parent = 0;
  Membership member;
  std::optional<FlightRecord> flight;
  std::optional<ExitStatus> exit;  ///< Set once it has ended.
  Seconds ended{};                 ///< When, on this machine's steady clock; 0 if that is not known.
  std::optional<Process> last;     ///< Where it stood as its job began to end.
};

/// A report of an error that leaves the CUDA context unusable.
struct StickyError {
  std::string name;  ///< The runtime's name for it, such as cudaErrorIllegalAddress.
  std::string line;
};

struct LogRecord;

/// All that was seen of a job, with no judgement. A source fills in what it knows, and explain/ only reads
/// it.
struct Snapshot {
  std::optional<Observed> source;   ///< Set if the job was not followed from its start.
  ExitStatus exit;                  ///< Of its first process.
  bool is_stalled = false;          ///< It had not ended when its time was up.
  std::vector<Crash> crashes;       ///< In the order in which they faulted.
  std::vector<Process> alive;       ///< Those of a stalled job, in the order in which they started.
  std::vector<RankProcess> ranked;  ///< In the order in which they started.
  bool is_traced = false;           ///< Each of its processes was followed to its end.
  bool has_memory_kill = false;     ///< Linux has just killed a process beside it for lack of memory.
  Output output;
  std::optional<StickyError> gpu_error;  ///< The first in all of its output, of which `output` is only part.
  std::vector<GpuWork> gpu_work;  ///< After such an error, or in a stall: that of each process that had any.
  Strings checked_lines;          ///< All that match --check-output.
  std::vector<NanReport> nans;    ///< Under --check-nan: one for each process that imported torch.
  /// Whether the first process, or any, may have died of a fault that only its own report in `output` shows.
  bool root_may_report = false;
  bool any_may_report = false;
  bool has_sanitizer = false;  ///< One of its programs was built with one.
  std::set<Strings> mapped;    ///< The libraries of each process.
  std::set<std::string> programs;
  std::set<std::string> notes;           ///< What could not be seen, as sentences.
  std::shared_ptr<const LogRecord> log;  ///< For saved output, all that is known; or the output of a job that
                                         ///< has failed. It is never stored.
};

}  // namespace crashrate
