#include "supervise/observer.h"

#include <csignal>

namespace crashrate {

Observer::Observer(pid_t root, bool is_traced, const os::SignalQueue& signals, StackTools& tools)
    : root_(root), signals_(signals) {
  if (!is_traced) return;
  tracer_.emplace(root_, tools, [this] { take_signals(); });
  tracer_->recent_output = [this] { return recent_output(); };
}

void Observer::step(Seconds timeout) {
  std::vector sources{&signals_.fd()};
  for (const auto& input : inputs) sources.push_back(input.fd);
  const Seconds longest = backlog_ ? Seconds(0) : std::clamp(timeout, Seconds(0), Seconds(1));
  const os::Stopwatch waiting;
  const auto ready = os::wait_readable(sources, longest);
  // Slurm's suspend and `docker pause` freeze this process with the tree, and give no warning.
  if (const Seconds overslept = waiting.elapsed() - longest; !paused_ && overslept > Seconds(1))
    clock_.exclude(overslept);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (ready[index + 1]) inputs[index].take();
  }
  // SIGCHLDs coalesce, so each is taken as early as can be. The bound keeps a tree that never stops making
  // events from outrunning its timeout.
  constexpr int most_events = 256;
  for (int handled = 0; handled < most_events && (ready[0] || backlog_); ++handled) {
    take_signals();
    const auto event = os::poll_child(os::any_child);
    backlog_ = event.has_value();
    if (!event) break;
    if (event->stop && event->stop->kind == os::Stop::Kind::signal) on_signal_stop(event->pid);
    if (tracer_) tracer_->handle(*event);
    if (event->pid == root_ && !event->stop) exit_ = event->exit;
  }
}

void Observer::take_signals() {
  for (const auto& info : signals_.take()) {
    if (info.signal != SIGCHLD) {
      on_other_signal(info.signal);
    } else if (tracer_) {
      tracer_->notice_stop(info.pid, info.stopped_by);
    }
  }
}

void Observer::wait_until(Seconds age) {
  while (!exit_ && !is_cancelled_ && is_patient_ && (paused_ || clock_.elapsed() < age))
    step(paused_ ? Seconds(60) : age - clock_.elapsed());
}

bool Observer::set_paused(bool paused) {
  if (paused == paused_.has_value()) return false;
  if (paused_) clock_.exclude(paused_->elapsed());
  paused_ = paused ? std::optional(os::Stopwatch()) : std::nullopt;
  return true;
}

/// A thread inside the GPU driver may never stop, so this gives up when none has for a second.
void Observer::read_stacks(Tracer& tracer) {
  tracer.start_reading_hang();
  for (auto left = tracer.threads_to_read(); left > 0 && !is_cancelled_;) {
    const auto before = left;
    for (const os::Deadline deadline(Seconds(1)); left == before && !deadline.passed();
         left = tracer.threads_to_read())
      step(deadline.left());
    if (left == before) break;
  }
  tracer.finish_reading_hang();
}

void Observer::read_hang(Seconds duration) {
  if (!tracer_) return;
  read_stacks(*tracer_);
  tracer_->read_work_of_hang();
  stop_judging();
  // A loop is at another place each time that it is stopped, and only the frames that stay tell which loop it
  // is. The pauses grow unevenly, so that they keep step with no loop.
  const os::Deadline enough(duration);
  for (Seconds pause(0.003); !enough.passed() && !exit_ && !is_cancelled_; pause *= 1.37) {
    for (const os::Deadline next(std::min(pause, enough.left())); !next.passed();) step(next.left());
    read_stacks(*tracer_);
  }
  tracer_->read_work_of_hang();
}

void Observer::stop_judging() {
  if (std::exchange(is_judging_, false)) judged_exit_ = exit_;
  if (tracer_) tracer_->stop_judging();
}

Snapshot Observer::finish() && {
  stop_judging();
  Snapshot job = tracer_ ? std::move(*tracer_).finish() : Snapshot{};
  job.is_stalled = !judged_exit_;
  if (judged_exit_) job.exit = {judged_exit_->code, judged_exit_->signal};
  if (!tracer_) job.root_may_report = job.exit.code != 0;
  return job;
}

}  // namespace crashrate
