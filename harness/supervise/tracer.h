#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "supervise/process_reader.h"

namespace crashrate {

/// A process that took a crash signal and did not carry on.
struct CrashedProcess {
  int order = 0;  ///< Of its fault, among the trial's events.
  Fault cause;
  os::Exit exit;
  bool ended_by_handler = false;  ///< Its handler never returned, and exited with an ordinary code.
  LastWords last_words;
  Snapshot snapshot;
};

struct Traced {
  std::vector<CrashedProcess> crashes;  ///< In the order in which they faulted.
  std::vector<Snapshot> hung;           ///< In the order in which they started.
  std::set<Words> mapped;               ///< The libraries of each process.
  std::set<std::string> programs;
  std::set<std::string> notes;
  /// Whether the root, or any process, may have died of a fault that only its own report shows: it caught one
  /// and then failed, or it was not traced.
  bool root_may_report = false;
  bool any_may_report = false;
};

/// Follows every thread of one trial. A fault is only noted when it is delivered, and the thread runs on at
/// once. Stacks are read at the exit stops, when the process can no longer win or lose any race.
class Tracer {
 public:
  /// `take_signals` must pass each pending SIGCHLD to `notice_stop`.
  Tracer(pid_t root, StackTools& tools, std::function<void()> take_signals);

  void handle(const os::ChildEvent& event);

  /// While a faulting thread waits for the tracer, another thread's exit can cancel the stop before wait
  /// reports it. The SIGCHLD for that stop still names the signal.
  void notice_stop(pid_t tid, int signal);

  /// Stops each thread for long enough to read its stack. Each later look notes which frames have moved.
  void start_reading_hang();
  void finish_reading_hang();
  [[nodiscard]] std::size_t threads_to_read() const { return awaited_.size(); }

  /// What the harness's own signals provoke from now on is not the trial's fault.
  void stop_judging() { judging_ = false; }

  [[nodiscard]] Traced finish() && { return std::move(traced_); }

 private:
  struct Process {
    int birth = 0;
    int threads_at_fork = 0;
    std::set<pid_t> ended_threads;
    std::deque<Fault> caught;      ///< The latest fault at each place, of those that went to a handler.
    bool may_call_ptrace = false;  ///< So it is stopped at each system call.
    std::optional<Fault> fatal;
    int fault_order = 0;
    std::unique_ptr<ProcessReader> reader;
  };

  pid_t process_of(pid_t tid);
  ProcessReader& reader_of(pid_t tid);
  void on_signal(pid_t tid, int signal);
  void on_stop(pid_t tid, const os::Stop& stop);
  void on_new_thread(pid_t creator);
  void on_exec(pid_t tid);
  void on_system_call(pid_t tid);
  void resume(pid_t tid, int signal = 0);
  void let_go(pid_t tid, int signal = 0);
  void on_exit_stop(pid_t tid);
  void on_death(pid_t tid, const os::Exit& exit);
  void note_fault(const Fault& fault, bool reaches_handler);
  void note_libraries(pid_t tid);

  pid_t root_;
  StackTools& tools_;
  std::function<void()> take_signals_;
  std::map<pid_t, pid_t> threads_;  ///< The process of each, or 0 until that is needed.
  std::map<pid_t, Process> processes_;
  std::map<pid_t, int> unreported_;  ///< Crash signals that a SIGCHLD has named, and wait has not.
  std::map<pid_t, bool> awaited_;  ///< Threads of a hang that are yet to stop, and whether each was running.
  std::map<pid_t, pid_t> creators_;   ///< Those that are held, by the thread that each has made.
  std::map<pid_t, pid_t> attachers_;  ///< Those that are held, by the thread that each is about to trace.
  std::vector<pid_t> hanging_;
  bool any_may_call_ptrace_ = false;
  bool root_has_started_ = false;
  int clock_ = 0;
  bool judging_ = true;
  Traced traced_;
};

}  // namespace crashrate
