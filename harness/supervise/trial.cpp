#include "supervise/trial.h"

#include <csignal>

#include "os/machine.h"
#include "os/tree.h"
#include "snapshot/job_parts.h"
#include "supervise/capture.h"

namespace crashrate {
namespace {

/// Time to act on SIGTERM. A client such as `docker run` needs it to end work outside the process tree.
constexpr Seconds grace(1);
/// A process that frees much GPU memory takes seconds to die.
constexpr Seconds patience_after_kill(30);

Strings texts_to_watch(const Launch& launch) {
  Strings texts = launch.watched_texts;
  if (!launch.reached.empty()) texts.push_back(launch.reached);
  if (!launch.skipped.empty()) texts.push_back(launch.skipped);
  if (launch.is_server) texts.emplace_back(server_is_ready);
  return texts;
}

/// Returns the survivors. Each round of SIGKILL reaches what was forked during the last.
std::vector<pid_t> end_tree(Observer& observer, std::span<const pid_t> spared) {
  const auto has_any = [&] { return spared.empty() ? os::has_children() : !os::descendants(spared).empty(); };
  if (!observer.has_ended()) {
    os::signal_descendants(SIGTERM, spared);
    for (const os::Deadline deadline(grace); has_any() && !deadline.passed();) observer.step(deadline.left());
  }
  for (const os::Deadline deadline(patience_after_kill); has_any();) {
    if (deadline.passed()) return os::descendants(spared);
    os::signal_descendants(SIGKILL, spared);
    observer.step(Seconds(0.05));
  }
  return {};
}

}  // namespace

std::optional<FinishedTrial> follow_trial(const Root& root, const Launch& launch, const Controls& controls,
                                          CallWatch& calls, StackTools& tools) {
  Capture capture(texts_to_watch(launch), launch.options.check_output);
  if (launch.lists_tests) capture.list_tests();
  const auto read_output = [&] {
    const std::string_view bytes = os::read_available(root.output);
    capture.add(bytes);
    return !bytes.empty();
  };
  const std::int64_t earlier_kills = os::memory_kills();

  Observer observer(root.pid, root.is_traced, controls.signals, tools);
  const os::Fd none;
  const auto cancel = [&] {
    observer.cancel();
    observer.inputs.back().fd = &none;
  };
  observer.inputs = {{&root.output, read_output},
                     {&calls.fd(), [&] { calls.answer_next(); }},
                     {&controls.coordinator, cancel}};
  observer.recent_output = [&] {
    read_output();
    return capture.last_burst();
  };
  observer.on_signal_stop = [&](pid_t tid) { calls.hide_interruption(tid); };
  bool is_cut = false;
  observer.on_other_signal = [&](int signal) {
    if (signal == cut_signal) {
      is_cut = true;
      observer.lose_patience();
    } else if (signal != SIGTSTP && signal != SIGCONT) {
      cancel();
    } else if (observer.set_paused(signal == SIGTSTP)) {
      // The trial is in a session of its own, which the terminal's Ctrl-Z does not reach.
      os::signal_descendants(signal == SIGTSTP ? SIGSTOP : SIGCONT);
    }
  };

  const auto is_late = [&] { return !observer.has_ended() && !observer.is_cancelled(); };
  observer.wait_until(launch.options.timeout);
  if (is_late() && !launch.provoker.empty()) {
    // The levers have now let go, and the time that they took must not make a hang.
    os::unpin_descendants();
    observer.wait_until(2 * launch.options.timeout);
  }
  FinishedTrial trial{.duration = root.start_time + observer.age(), .was_cut = is_cut && is_late()};
  const bool is_abandoned = observer.is_cancelled();
  if (is_late()) observer.read_hang(std::min(Seconds(0.6), launch.options.timeout / 3));
  observer.stop_judging();
  trial.survivors = end_tree(observer, root.spared);
  if (is_abandoned) return std::nullopt;

  while (trial.survivors.empty() && read_output()) {
  }
  trial.most_processes = observer.most_processes();
  trial.job = std::move(observer).finish();
  trial.tests_begun = capture.take_tests();
  trial.texts_seen = std::move(capture).finish(trial.job);
  trial.job.has_memory_kill = trial.job.exit.code != 0 && os::memory_kills() > earlier_kills;
  add_hidden_output(trial.job);
  if (launch.options.trace && !root.is_traced)
    trial.job.notes.insert("ptrace was refused for some trials, so they have no stacks.");
  return trial;
}

std::optional<FinishedTrial> run_trial(os::Spawn& spawn, const Launch& launch, const Controls& controls,
                                       CallWatch& calls, StackTools& tools) {
  // The supervisor keeps the pipe open too: the end of the output says nothing, so it need not wake for that.
  os::Pipe output = os::make_pipe();
  spawn.standard_output = spawn.standard_error = &output.write;
  const os::Stopwatch starting;
  os::Child root(spawn);
  calls.listen(root);
  auto trial = follow_trial({root.pid(), root.is_traced(), output.read, starting.elapsed()}, launch, controls,
                            calls, tools);
  if (trial) trial->start_failure = root.start_failure();
  return trial;
}

}  // namespace crashrate
