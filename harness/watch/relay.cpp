#include "watch/relay.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "base/signals.h"
#include "os/deadline.h"
#include "os/proc.h"
#include "os/process.h"
#include "os/signals.h"

namespace crashrate {
namespace {

/// The time that a sender may take to go through all the processes of a job.
constexpr Seconds broadcast_time(0.02);
/// For the keeper's last words, with a store on a slow file system.
constexpr Seconds patience_for_keeper(90);

sigset_t all_signals_but(int left_out) {
  sigset_t set;
  sigfillset(&set);
  if (left_out != 0) sigdelset(&set, left_out);
  return set;
}

/// Lets one signal take its default effect on this process, unless `is_wanted` is false once it is on its
/// way.
void suffer(int signal, const std::function<bool()>& is_wanted) {
  // This goes past the library of any `watch` around this one, which would take it for a second crash.
  const std::array<std::uint64_t, 4> default_action{};
  syscall(SYS_rt_sigaction, signal, &default_action, nullptr, sizeof(std::uint64_t));
  kill(getpid(), signal);
  if (!is_wanted()) std::signal(signal, SIG_IGN);
  const sigset_t others = all_signals_but(signal);
  sigset_t all;
  sigprocmask(SIG_SETMASK, &others, &all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
}

class Relay {
 public:
  Relay(const Board& board, pid_t job, pid_t keeper) : board_(board), job_(job), keeper_(keeper) {}

  [[noreturn]] void run() {
    const sigset_t all = all_signals_but(0);
    siginfo_t info{};
    // These may have come before there was a job to get them.
    for (const timespec now{}; sigtimedwait(&all, &info, &now) > 0;) {
      if (info.si_signo != SIGCHLD) kill(job_, info.si_signo);
    }
    for (take_children(); !status_; take_children()) {
      if (sigwaitinfo(&all, &info) > 0 && (info.si_signo != SIGCHLD || info.si_code <= 0)) pass_on(info);
    }
    board_->status = *status_;
    std::atomic_ref(board_->has_ended) = 1;
    board_.ring();
    wait_for_keeper();
    if (WIFEXITED(*status_)) _exit(WEXITSTATUS(*status_));
    // A core of this process would take the place of the job's.
    prctl(PR_SET_DUMPABLE, 0);
    suffer(WTERMSIG(*status_), [] { return true; });
    _exit(128 + WTERMSIG(*status_));
  }

 private:
  /// As the first process of a container, it gets orphans too.
  void take_children() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      if (pid == job_ && WIFSTOPPED(status)) {
        stop_with_job(WSTOPSIG(status));
      } else if (pid == job_) {
        status_ = status;
      } else if (pid == keeper_ && !WIFSTOPPED(status)) {
        keeper_ = 0;
        if (WIFSIGNALED(status))
          std::fputs(
              ("crashrate: no longer watching: the watcher died of " + signal_name(WTERMSIG(status)) + "\n")
                  .c_str(),
              stderr);
      }
    }
  }

  /// If only the job is continued, the keeper wakes this process.
  void stop_with_job(int signal) {
    if (signal == SIGSTOP && keeper_ == 0) return;
    std::atomic_ref(board_->relay_is_stopped) = 1;
    // SIGSTOP could not be taken back if the job had gone on meanwhile.
    suffer(signal == SIGSTOP ? SIGTSTP : signal, [&] { return os::proc::status(job_).state == 'T'; });
    std::atomic_ref(board_->relay_is_stopped) = 0;
  }

  [[nodiscard]] bool went_to_everyone(const siginfo_t& info) const {
    constexpr std::int64_t fresh_milliseconds = 400;
    const int signal = info.si_signo;
    if (keeper_ == 0) return info.si_code == SI_KERNEL && signal != SIGHUP && signal != SIGCONT;
    for (const os::Stopwatch waited; waited.elapsed() < Seconds(1);
         std::this_thread::sleep_for(Seconds(0.001))) {
      const bool may_come =
          waited.elapsed() < broadcast_time || os::proc::status(keeper_).has_pending(signal);
      if (board_time() - std::atomic_ref(board_->witnessed[signal]).exchange(0) < fresh_milliseconds)
        return true;
      if (!may_come) return false;
    }
    return true;
  }

  void pass_on(const siginfo_t& info) const {
    const int signal = info.si_signo;
    if (went_to_everyone(info) && (getpgid(job_) == getpgrp() || info.si_pid == job_)) return;
    if (info.si_code <= 0 && info.si_pid == keeper_ && keeper_ != 0) return;
    // What the job sends to its parent is meant for ours.
    const pid_t target = info.si_code <= 0 && info.si_pid == job_ ? getppid() : job_;
    if (target != 0 && info.si_code == SI_QUEUE) {
      sigqueue(target, signal, info.si_value);
    } else if (target != 0) {
      kill(target, signal);
    }
  }

  /// Ctrl-C ends the wait.
  void wait_for_keeper() {
    sigset_t wanted;
    sigemptyset(&wanted);
    const timespec now{};
    sigaddset(&wanted, SIGINT);
    sigtimedwait(&wanted, nullptr, &now);
    sigaddset(&wanted, SIGCHLD);
    const timespec second{.tv_sec = 1};
    for (const os::Deadline deadline(patience_for_keeper); keeper_ != 0 && !deadline.passed();
         take_children()) {
      kill(keeper_, SIGCONT);
      if (sigtimedwait(&wanted, nullptr, &second) == SIGINT) return;
    }
  }

  const Board& board_;
  pid_t job_;
  pid_t keeper_;  ///< 0 once it has ended.
  std::optional<int> status_;
};

}  // namespace

void become_job(const Strings& command, const Variables& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  Strings words = command;
  os::restore_first_signals();
  execvp(words.front().c_str(), os::pointers_to(words).data());
  const int error = errno;
  fmt::print(stderr, "crashrate: cannot run {}: {}\n", printable(command.front()), std::strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

void run_and_relay(const Strings& command, const Variables& variables, const Board& board, pid_t keeper) {
  board->keeper = keeper;
  const pid_t job = fork();
  if (job == 0) std::atomic_ref(board->job) = getpid();
  if (job <= 0) become_job(command, job == 0 ? variables : Variables{});
  std::atomic_ref(board->job) = job;
  os::keep_only_standard_error();
  Relay(board, job, keeper).run();
}

void witness_signals(const Board& board) {
  // `pkill crashrate` then reaches only the relay, which passes it on.
  prctl(PR_SET_NAME, "job-keeper");
  const sigset_t wanted = all_signals_but(SIGCHLD);
  std::thread([board, wanted] {
    const os::Fd arrivals(signalfd(-1, &wanted, SFD_CLOEXEC), "watch for signals");
    // Each is noted while it is still pending, so the relay finds it in one place or the other.
    for (sigset_t pending; true; os::wait_readable(std::array{&arrivals}, Seconds(3600))) {
      sigpending(&pending);
      for (int signal = 1; signal < board_signals; ++signal) {
        if (sigismember(&pending, signal) != 1 || signal == SIGCHLD) continue;
        std::atomic_ref(board->witnessed[signal]) = board_time();
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, signal);
        const timespec now{};
        sigtimedwait(&one, nullptr, &now);
      }
    }
  }).detach();
}

}  // namespace crashrate
