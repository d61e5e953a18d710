#include "supervise/classify.h"

#include <csignal>

#include "base/pattern.h"
#include "base/signals.h"
#include "explain/signature.h"
#include "supervise/messages.h"

namespace crashrate {
namespace {

constexpr int skip_exit_code = 77;
constexpr std::size_t message_width = 300;

/// Shells and `docker run` report a signal as 128 plus its number.
int signal_in(const os::Exit& exit) {
  const int reported = exit.code.value_or(0) - 128;
  return is_crash_signal(reported) || reported == SIGKILL || reported == SIGTERM ? reported : exit.signal;
}

/// The first crash: a parent often aborts because its worker has died. But a trial that itself ends with exit
/// 139 is a SIGSEGV, whatever came before.
const CrashedProcess* chosen_crash(const TrialEvents& events, const Launch& launch) {
  const bool exit_139 = signal_in(events.exit) == SIGSEGV;
  for (const auto& crash : events.traced.crashes) {
    const bool explains = !exit_139 || signal_in(crash.exit) == SIGSEGV;
    if (crash.crashed && explains && (crash.snapshot.is_root || !launch.options.root_only)) return &crash;
  }
  return nullptr;
}

void add_stack(const CrashedProcess& crash, Ending& ending) {
  const Fault& cause = crash.cause;
  ending.address = cause.address;
  ending.processes = {crash.snapshot};
  ending.stack_overflow = cause.overflowed_stack;
}

void add_crash(const CrashedProcess& crash, Ending& ending) {
  const int final_signal = signal_in(crash.exit);
  ending.signal = crash.cause.signal;
  if (is_crash_signal(final_signal) && final_signal != ending.signal) ending.final_signal = final_signal;
  if (!is_crash_signal(final_signal)) {
    ending.observed = Observed::tracer;
  } else if (!crash.snapshot.is_root) {
    ending.observed = Observed::descendant;
  }
  add_stack(crash, ending);
}

/// A hang belongs to the oldest process that is not just waiting for a child.
std::vector<Snapshot> blamed_first(std::vector<Snapshot> processes) {
  static const Pattern waiting("^_*(GI___)?(wait4|wait3|waitpid|waitid|sigsuspend)$");
  std::erase_if(processes, [](const Snapshot& process) { return process.threads.empty(); });
  std::ranges::stable_partition(processes, [](const Snapshot& process) {
    return std::ranges::none_of(process.threads.front().frames,
                                [](const Frame& frame) { return waiting.found_in(frame.function); });
  });
  if (!processes.empty()) processes.front().threads.front().is_culprit = true;
  return processes;
}

Outcome outcome_of(const TrialEvents& events, const Captured& captured, int signal) {
  if (events.exit.code == skip_exit_code) return Outcome::not_run;
  if (events.exit.code != 0 && captured.sticky_error) return Outcome::gpu_fault;
  if (is_crash_signal(signal)) return Outcome::crashed;
  if (events.timed_out) return Outcome::hung;
  if (signal != 0) return Outcome::killed;
  return events.exit.code == 0 ? Outcome::passed : Outcome::failed;
}

Ending judge(const TrialEvents& events, const Captured& captured, const Launch& launch) {
  Ending ending{.exit_code = events.exit.code, .signal = signal_in(events.exit)};
  if (ending.signal != 0) ending.observed = events.exit.code ? Observed::exit_code : Observed::signal;
  const CrashedProcess* crash = chosen_crash(events, launch);
  if (crash != nullptr) add_crash(*crash, ending);
  ending.outcome = outcome_of(events, captured, ending.signal);
  if (crash == nullptr && events.timed_out) ending.processes = blamed_first(events.traced.hung);

  if (ending.outcome == Outcome::gpu_fault && captured.sticky_error) {
    ending.cuda_error = captured.sticky_error->name;
    ending.message = captured.sticky_error->line;
  } else if (ending.outcome == Outcome::failed || ending.outcome == Outcome::not_run) {
    ending.message = failure_message(captured.output);
  } else if (ending.signal == SIGABRT) {
    ending.message = abort_message(captured.output);
  }
  for (const auto& process : events.traced.crashes) {
    if (ending.outcome != Outcome::failed || process.crashed || !ending.processes.empty()) continue;
    ending.message = fmt::format("its own handler caught {} and exited", signal_name(process.cause.signal));
    add_stack(process, ending);
  }
  return ending;
}

}  // namespace

void classify(const TrialEvents& events, const Captured& captured, const Launch& launch, TrialRecord& trial) {
  trial.output = captured.output;
  trial.texts_seen = captured.texts_seen;
  trial.mapped.assign(events.traced.mapped.begin(), events.traced.mapped.end());
  trial.notes.assign(events.traced.notes.begin(), events.traced.notes.end());

  for (const auto& crash : events.traced.crashes) {
    if (crash.crashed || crash.snapshot.is_root) continue;
    add_to(trial.notes,
           "A descendant's own handler caught {} and exited with an error, which does not count as a crash.",
           signal_name(crash.cause.signal));
  }

  Ending& ending = trial.ending;
  ending = events.start_failure ? Ending{.outcome = Outcome::not_run, .message = *events.start_failure}
                                : judge(events, captured, launch);
  ending.phase = phase_of(ending);
  ending.signature = signature_of(ending);

  const bool reached = launch.reached.empty() || std::ranges::count(trial.texts_seen, launch.reached) > 0;
  if (!reached && ending.outcome != Outcome::not_run && !is_fault(ending.outcome) &&
      !selects(launch.match, trial)) {
    const std::string cause = failure_message(trial.output);
    ending.outcome = Outcome::not_run;
    ending.message =
        fmt::format("it never printed \"{}\"{}{}", launch.reached, cause.empty() ? "" : ": ", cause);
    ending.signature = signature_of(ending);
  }
  ending.message = one_line(ending.message, message_width);
}

}  // namespace crashrate
