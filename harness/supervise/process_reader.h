#pragma once

#include <deque>
#include <optional>

#include "inspect/unwinder.h"
#include "os/proc.h"

namespace crashrate {

/// A crash signal on its way to a thread.
struct Fault {
  pid_t tid = 0;
  int signal = 0;
  std::optional<os::Registers> registers;
  std::optional<std::uint64_t> address;
  bool self_sent = false;
  bool sent = false;
  bool overflowed_stack = false;
};

/// What a process said as it died, which may not have reached the trial's output.
struct LastWords {
  std::string abort_message;
  std::string captured_output;
};

/// What reading a process needs, and keeps between trials.
struct StackTools {
  Symbols symbols;
  std::filesystem::path py_spy;                               ///< Empty if it is not installed.
  std::map<std::string, std::pair<bool, bool>> ptrace_users;  ///< By a program's identity: surely, and maybe.
};

/// Reads the threads of a process that is dying or hung, each while it is stopped.
class ProcessReader {
 public:
  /// `tid` is any thread of the process that is stopped now, here and below.
  ProcessReader(pid_t pid, pid_t tid, int threads_at_fork, StackTools& tools);

  void add_thread(pid_t tid, bool running = false);

  /// Finds the fault that led to `last`, and makes its thread the culprit. A handler that re-raises, aborts
  /// or exits hides the fault that it was called for; a fault that was handled and left behind is no cause.
  /// A `last` with signal 0 stands for a thread that is exiting, and then there may be no cause.
  void find_cause(pid_t tid, const Fault& last, const std::deque<Fault>& caught);

  [[nodiscard]] const std::optional<Fault>& cause() const { return cause_; }
  [[nodiscard]] const LastWords& last_words() const { return last_words_; }
  [[nodiscard]] Snapshot finish() &&;

 private:
  Thread thread_from(pid_t tid, std::span<const Unwinder::Step> steps);
  void read_circumstances(pid_t tid, const Fault& cause, const Thread& culprit);

  Unwinder unwinder_;
  Snapshot snapshot_;
  std::optional<Fault> cause_;
  std::optional<Thread> culprit_;
  LastWords last_words_;
};

}  // namespace crashrate
