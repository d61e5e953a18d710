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

os::Child start(os::Spawn& spawn, os::Pipe& output) {
  spawn.standard_output = spawn.standard_error = &output.write;
  os::Child child(spawn);
  output.write.close();
  return child;
}

class Watch {
 public:
  Watch(os::Spawn& spawn, const Launch& launch, const Controls& controls)
      : launch_(launch),
        controls_(controls),
        capture_(texts_to_watch(launch)),
        root_(start(spawn, output_)) {}

  std::optional<Watched> run() && {
    while (!root_exit_ && !cancelled_ && clock_.elapsed() < launch_.timeout) {
      step(launch_.timeout - clock_.elapsed());
    }
    Watched watched{.duration = clock_.elapsed()};
    const bool abandoned = cancelled_;
    watched.sighting = {.exit = root_exit_.value_or(os::Exit{}), .timed_out = !root_exit_};

    if (!root_exit_) ask_tree_to_end();
    watched.survivors = kill_tree();
    if (abandoned) return std::nullopt;

    while (watched.survivors.empty() && read_output()) {
    }
    watched.sighting.start_failure = root_.start_failure();
    watched.captured = std::move(capture_).finish();
    return watched;
  }

 private:
  /// The one place that waits. The end of the output says nothing about the end of the trial.
  void step(Seconds timeout) {
    const os::Fd none;
    const auto ready =
        os::wait_readable(std::array<const os::Fd*, 3>{&output_.read, &controls_.signals.fd(),
                                                       cancelled_ ? &none : &controls_.coordinator},
                          timeout);
    if (ready[0]) read_output();
    if (ready[1]) take_signals();
    if (ready[2]) cancelled_ = true;
    while (const auto event = os::poll_child(os::any_child)) {
      if (event->pid == root_.pid()) root_exit_ = event->exit;
    }
  }

  bool read_output() {
    const std::string_view bytes = os::read_available(output_.read);
    capture_.add(bytes);
    return !bytes.empty();
  }

  void take_signals() {
    for (const auto& info : controls_.signals.take()) {
      if (info.signal == SIGTSTP) {
        pause();
      } else if (info.signal != SIGCHLD && info.signal != SIGCONT) {
        cancelled_ = true;
      }
    }
  }

  /// The trial is in a session of its own, which the terminal's Ctrl-Z does not reach.
  void pause() {
    const os::Stopwatch paused;
    os::signal_descendants(SIGSTOP);
    for (bool resumed = false; !resumed;) {
      resumed =
          os::wait_readable(std::array{&controls_.coordinator, &controls_.signals.fd()}, Seconds(60))[0];
      for (const auto& info : controls_.signals.take()) resumed |= info.signal == SIGCONT;
    }
    os::signal_descendants(SIGCONT);
    clock_.exclude(paused.elapsed());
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
  Capture capture_;
  os::Pipe output_ = os::make_pipe();
  os::Stopwatch clock_;
  os::Child root_;
  std::optional<os::Exit> root_exit_;
  bool cancelled_ = false;
};

}  // namespace

std::optional<Watched> watch(os::Spawn spawn, const Launch& launch, const Controls& controls) {
  return Watch(spawn, launch, controls).run();
}

}  // namespace crashrate
