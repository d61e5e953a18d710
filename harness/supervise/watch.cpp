#include "supervise/watch.h"

#include <csignal>

#include "os/tree.h"

namespace crashrate {
namespace {

/// Time to act on SIGTERM. A client such as `docker run` needs it to end work outside the process tree.
constexpr Seconds grace(1);
/// A process that frees much GPU memory takes seconds to die.
constexpr Seconds patience_after_kill(30);

Words texts_to_watch(const Launch& launch) {
  Words texts = launch.watched_texts;
  if (!launch.reached.empty()) texts.push_back(launch.reached);
  return texts;
}

/// The supervisor keeps the pipe open too: the end of the output says nothing, so it need not wake for that.
os::Child start(os::Spawn& spawn, const os::Pipe& output) {
  spawn.standard_output = spawn.standard_error = &output.write;
  return os::Child(spawn);
}

class Watch {
 public:
  Watch(os::Spawn& spawn, const Launch& launch, const Controls& controls, CallWatch& calls, StackTools& tools)
      : launch_(launch),
        controls_(controls),
        calls_(calls),
        capture_(texts_to_watch(launch)),
        root_(start(spawn, output_)) {
    calls_.listen(root_);
    if (root_.is_traced()) tracer_.emplace(root_.pid(), tools, [this] { take_signals(); });
  }

  std::optional<Watched> run() && {
    wait_until(launch_.options.timeout);
    if (!root_exit_ && !cancelled_ && !launch_.provoker.empty()) {
      // The levers have now let go, and the time that they took must not make a hang.
      os::unpin_descendants();
      wait_until(2 * launch_.options.timeout);
    }
    Watched watched{.duration = clock_.elapsed()};
    const bool abandoned = cancelled_;
    if (tracer_ && !root_exit_ && !cancelled_) read_hang(*tracer_);
    watched.events = {.exit = root_exit_.value_or(os::Exit{}), .timed_out = !root_exit_};

    if (tracer_) tracer_->stop_judging();
    if (tracer_ && !root_exit_) watch_hang_move(*tracer_);
    if (!root_exit_) ask_tree_to_end();
    watched.survivors = kill_tree();
    if (abandoned) return std::nullopt;

    while (watched.survivors.empty() && read_output()) {
    }
    watched.events.start_failure = root_.start_failure();
    watched.captured = std::move(capture_).finish();
    if (tracer_) watched.events.traced = std::move(*tracer_).finish();
    if (launch_.options.trace && !tracer_)
      watched.events.traced.notes.insert("ptrace was refused for some trials, so they have no stacks.");
    return watched;
  }

 private:
  void wait_until(Seconds age) {
    while (!root_exit_ && !cancelled_ && (paused_ || clock_.elapsed() < age))
      step(paused_ ? Seconds(60) : age - clock_.elapsed());
  }

  /// The one place that waits.
  void step(Seconds timeout) {
    const os::Fd none;
    const Seconds longest = backlog_ ? Seconds(0) : std::clamp(timeout, Seconds(0), Seconds(1));
    const os::Stopwatch waiting;
    const auto ready = os::wait_readable(
        std::array<const os::Fd*, 4>{&output_.read, &controls_.signals.fd(),
                                     cancelled_ ? &none : &controls_.coordinator, &calls_.fd()},
        longest);
    // Slurm's suspend and `docker pause` freeze the supervisor with its trial, and give no warning.
    if (const Seconds overslept = waiting.elapsed() - longest; !paused_ && overslept > Seconds(1))
      clock_.exclude(overslept);
    if (ready[0]) read_output();
    if (ready[2]) cancelled_ = true;
    if (ready[3]) calls_.answer_next();
    // SIGCHLDs coalesce, so each is taken as early as can be. The bound keeps a tree that never stops making
    // events from outrunning its timeout.
    constexpr int most_events = 256;
    for (int handled = 0; handled < most_events && (ready[1] || backlog_); ++handled) {
      take_signals();
      const auto event = os::poll_child(os::any_child);
      backlog_ = event.has_value();
      if (!event) break;
      if (event->stop && event->stop->kind == os::Stop::Kind::signal) calls_.hide_interruption(event->pid);
      if (tracer_) tracer_->handle(*event);
      if (event->pid == root_.pid() && !event->stop) root_exit_ = event->exit;
    }
  }

  bool read_output() {
    const std::string_view bytes = os::read_available(output_.read);
    capture_.add(bytes);
    return !bytes.empty();
  }

  void take_signals() {
    for (const auto& info : controls_.signals.take()) {
      if (info.signal == SIGTSTP || info.signal == SIGCONT) {
        set_paused(info.signal == SIGTSTP);
      } else if (info.signal != SIGCHLD) {
        cancelled_ = true;
      } else if (tracer_) {
        tracer_->notice_stop(info.pid, info.stopped_by);
      }
    }
  }

  /// The trial is in a session of its own, which the terminal's Ctrl-Z does not reach.
  void set_paused(bool paused) {
    if (paused == paused_.has_value()) return;
    os::signal_descendants(paused ? SIGSTOP : SIGCONT);
    if (paused_) clock_.exclude(paused_->elapsed());
    paused_ = paused ? std::optional(os::Stopwatch()) : std::nullopt;
  }

  /// A thread inside the GPU driver may never stop, so this gives up when none has for a while.
  void read_hang(Tracer& tracer) {
    tracer.start_reading_hang();
    for (auto left = tracer.threads_to_read(); left > 0 && !cancelled_;) {
      const auto before = left;
      for (const os::Deadline deadline(grace); left == before && !deadline.passed();
           left = tracer.threads_to_read()) {
        step(deadline.left());
      }
      if (left == before) break;
    }
    tracer.finish_reading_hang();
  }

  /// A loop is at another place each time that it is stopped, and only the frames that stay tell which loop
  /// it is.
  void watch_hang_move(Tracer& tracer) {
    // The pauses grow unevenly, so that they keep step with no loop.
    const os::Deadline enough(std::min(Seconds(0.6), launch_.options.timeout / 3));
    for (Seconds pause(0.003); !enough.passed() && !root_exit_ && !cancelled_; pause *= 1.37) {
      for (const os::Deadline next(std::min(pause, enough.left())); !next.passed();) step(next.left());
      read_hang(tracer);
    }
  }

  void ask_tree_to_end() {
    os::signal_descendants(SIGTERM);
    for (const os::Deadline deadline(grace); os::has_children() && !deadline.passed();) step(deadline.left());
  }

  /// Each round reaches what was forked during the last. Returns the survivors.
  std::vector<pid_t> kill_tree() {
    for (const os::Deadline deadline(patience_after_kill); os::has_children();) {
      if (deadline.passed()) return os::descendants();
      os::signal_descendants(SIGKILL);
      step(Seconds(0.05));
    }
    return {};
  }

  const Launch& launch_;
  const Controls& controls_;
  CallWatch& calls_;
  Capture capture_;
  os::Pipe output_ = os::make_pipe();
  os::Stopwatch clock_;
  os::Child root_;
  std::optional<os::Exit> root_exit_;
  std::optional<Tracer> tracer_;
  std::optional<os::Stopwatch> paused_;
  bool backlog_ = false;  ///< More events may be waiting, whose SIGCHLD has been taken.
  bool cancelled_ = false;
};

}  // namespace

std::optional<Watched> watch(os::Spawn& spawn, const Launch& launch, const Controls& controls,
                             CallWatch& calls, StackTools& tools) {
  return Watch(spawn, launch, controls, calls, tools).run();
}

}  // namespace crashrate
