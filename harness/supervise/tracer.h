#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "os/pause.h"
#include "snapshot/live_image.h"
#include "snapshot/process_reader.h"

namespace crashrate {

/// What tracing keeps from one job to the next.
struct StackTools {
  Symbols symbols;
  /// The job's NAME=VALUE for Python's hashes, if the harness has chosen that. Only its first Python sees it,
  /// since each would otherwise draw its own, and ranks that order a set differently are a real cause of
  /// hangs.
  std::string hash_seed;
  struct Program {
    bool is_tracer = false;
    bool imports_ptrace = false;
    bool has_sanitizer = false;
    bool is_python = false;
  };
  std::map<std::string, Program> programs;  ///< By identity.
};

/// Follows every thread of one job. A fault is only noted when it is delivered, and the thread runs on at
/// once. Stacks are read at the exit stops, when the process can no longer win or lose any race.
class Tracer {
 public:
  /// `take_signals` must pass each pending SIGCHLD to `notice_stop`.
  Tracer(pid_t root, StackTools& tools, std::function<void()> take_signals);

  /// Gives the end of the job's output, if that has only just been written.
  std::function<std::string()> recent_output = [] { return ""; };

  void handle(const os::ChildEvent& event);

  /// While a faulting thread waits for the tracer, another thread's exit can cancel the stop before wait
  /// reports it. The SIGCHLD for that stop still names the signal.
  void notice_stop(pid_t tid, int signal);

  /// Stops each thread for long enough to read its stack. Each later look notes which frames have moved.
  void start_reading_hang();
  void finish_reading_hang();
  /// Reads the flight recorders, and the work on the GPU, of the processes of a hang. A second call keeps
  /// only the work that has got no further.
  void read_work_of_hang();
  [[nodiscard]] std::size_t threads_to_read() const { return awaited_.size(); }
  [[nodiscard]] int most_processes() const { return static_cast<int>(most_processes_); }

  /// What the harness's own signals provoke from now on is not the trial's fault.
  void stop_judging() { judging_ = false; }

  /// It has all but the output, and how the job ended.
  [[nodiscard]] Snapshot finish() &&;

 private:
  struct Tracee {
    int birth = 0;
    pid_t parent = 0;
    int threads_at_fork = 0;
    std::set<pid_t> ended_threads;
    std::deque<Fault> caught;      ///< The latest fault at each place, of those that went to a handler.
    bool may_call_ptrace = false;  ///< So it is stopped at each system call.
    bool is_meant_to_die = false;
    std::optional<Fault> fatal;
    int fault_order = 0;
    std::string last_words;
    std::unique_ptr<LiveImage> image;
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
  void note_end_of_rank(pid_t tid, const Strings& code);
  void on_death(pid_t tid, const os::Exit& exit);
  void note_fault(const Fault& fault, bool reaches_handler);

  pid_t root_;
  StackTools& tools_;
  std::function<void()> take_signals_;
  std::map<pid_t, pid_t> threads_;  ///< The process of each, or 0 until that is needed.
  std::map<pid_t, Tracee> processes_;
  std::map<pid_t, int> unreported_;            ///< Crash signals that a SIGCHLD has named, and wait has not.
  std::map<pid_t, os::PausedThread> awaited_;  ///< Threads of a hang that are yet to stop.
  std::map<pid_t, pid_t> creators_;            ///< Those that are held, by the thread that each has made.
  std::map<pid_t, pid_t> attachers_;  ///< Those that are held, by the thread that each is about to trace.
  std::vector<pid_t> hanging_;
  bool any_may_call_ptrace_ = false;
  bool root_has_started_ = false;
  bool has_run_python_ = false;
  std::size_t most_processes_ = 1;  ///< At one time.
  int clock_ = 0;
  bool judging_ = true;
  std::map<int, Crash> crashes_;       ///< By the order of their faults.
  std::map<int, RankProcess> ranked_;  ///< By their births.
  Snapshot job_;
};

}  // namespace crashrate
