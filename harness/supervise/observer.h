#pragma once

#include "os/deadline.h"
#include "os/signals.h"
#include "supervise/tracer.h"

namespace crashrate {

/// Follows one process tree, and is the one place that waits while it runs. It sends the tree no signal and
/// takes none of its output: those are its owner's choices. The caller must have no other children.
class Observer {
 public:
  /// Something else to wait for. `take` is called whenever `fd` can be read.
  struct Input {
    const os::Fd* fd;
    std::function<void()> take;
  };

  /// `signals` must have SIGCHLD.
  Observer(pid_t root, bool is_traced, const os::SignalQueue& signals, StackTools& tools);

  std::vector<Input> inputs;
  std::function<void(int)> on_other_signal = [](int) {};
  /// Is told of a thread that has stopped for a signal, before the thread goes on.
  std::function<void(pid_t)> on_signal_stop = [](pid_t) {};

  /// As in Tracer.
  std::function<std::string()> recent_output = [] { return ""; };

  /// Waits for at most `timeout`, and handles all that has happened.
  void step(Seconds timeout);
  /// Until the first process has ended, or has run for this long, or `cancel` is called.
  void wait_until(Seconds age);
  /// Reads every stack, again and again for `duration`, and lets each thread go on. After that, no fault
  /// counts.
  void read_hang(Seconds duration);
  /// From now on, `wait_until` returns at once.
  void lose_patience() { is_patient_ = false; }
  void cancel() { is_cancelled_ = true; }
  /// The tree does not age while it is paused. Returns whether this changed anything.
  bool set_paused(bool paused);

  [[nodiscard]] bool has_ended() const { return exit_.has_value(); }
  [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }
  [[nodiscard]] int most_processes() const { return tracer_ ? tracer_->most_processes() : 1; }
  [[nodiscard]] Seconds age() const { return clock_.elapsed(); }

  /// How the job ended is settled now. Whatever the owner does to it later is not its fault.
  void stop_judging();
  /// It has all but the output.
  [[nodiscard]] Snapshot finish() &&;

 private:
  void take_signals();
  void read_stacks(Tracer& tracer);

  pid_t root_;
  const os::SignalQueue& signals_;
  std::optional<Tracer> tracer_;
  os::Stopwatch clock_;
  std::optional<os::Stopwatch> paused_;
  std::optional<os::Exit> exit_;
  bool is_judging_ = true;
  std::optional<os::Exit> judged_exit_;
  bool backlog_ = false;  ///< More events may be waiting, whose SIGCHLD has been taken.
  bool is_cancelled_ = false;
  bool is_patient_ = true;
};

}  // namespace crashrate
