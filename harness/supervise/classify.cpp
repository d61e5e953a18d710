#include "supervise/classify.h"

#include <csignal>

#include "base/signals.h"
#include "explain/bug.h"
#include "explain/hang.h"
#include "explain/output.h"
#include "explain/python_output.h"
#include "explain/signature.h"
#include "supervise/cuda_errors.h"

namespace crashrate {
namespace {

constexpr int skip_exit_code = 77;
constexpr std::size_t message_width = 300;

/// Shells and `docker run` report a signal as 128 plus its number.
int signal_in(const os::Exit& exit) {
  const int reported = exit.code.value_or(0) - 128;
  return is_crash_signal(reported) || reported == SIGKILL || reported == SIGTERM ? reported : exit.signal;
}

/// A handler that never returns from a fault, and exits with an error, is how ASan, Go and the JVM die.
bool is_fatal(const CrashedProcess& process) {
  return !process.ended_by_handler || (process.exit.code != 0 && is_processor_fault(process.cause.signal));
}

/// The first crash comes first: a parent often aborts because its worker has died. But a trial that itself
/// ends with exit 139 is a SIGSEGV, whatever came before.
std::vector<const CrashedProcess*> crashes_in(const TrialEvents& events, const Launch& launch) {
  std::vector<const CrashedProcess*> crashes;
  for (const auto& process : events.traced.crashes) {
    if (is_fatal(process) && (process.snapshot.is_root || !launch.options.root_only))
      crashes.push_back(&process);
  }
  if (signal_in(events.exit) == SIGSEGV) {
    const auto explaining =
        std::ranges::find(crashes, SIGSEGV, [](const auto* one) { return signal_in(one->exit); });
    // A null stands for the exit code itself.
    const auto* first = explaining == crashes.end() ? nullptr : *explaining;
    std::erase(crashes, first);
    crashes.insert(crashes.begin(), first);
  }
  return crashes;
}

void add_stack(const CrashedProcess& crash, Ending& ending) {
  ending.address = crash.cause.address;
  ending.was_sent = crash.cause.sent;
  ending.processes = {crash.snapshot};
  ending.stack_overflow = crash.cause.overflowed_stack;
}

void add_crash(const CrashedProcess& crash, Ending& ending) {
  const int final_signal = signal_in(crash.exit);
  ending.signal = crash.cause.signal;
  if (is_crash_signal(final_signal) && final_signal != ending.signal) ending.final_signal = final_signal;
  if (!is_crash_signal(final_signal) && !crash.ended_by_handler) {
    ending.observed = Observed::tracer;
  } else if (!crash.snapshot.is_root) {
    ending.observed = Observed::descendant;
  } else {
    ending.observed = crash.exit.code && !crash.ended_by_handler ? Observed::exit_code : Observed::signal;
  }
  add_stack(crash, ending);
}

/// A report in the output is believed only if a process may have made it, so that a log that is merely
/// printed is no crash.
std::optional<SignalReport> believed_report(const TrialEvents& events, const Captured& captured,
                                            const Launch& launch) {
  const Traced& traced = events.traced;
  const bool possible = !launch.options.trace
                            ? events.exit.code != 0
                            : traced.root_may_report || (traced.any_may_report && !launch.options.root_only);
  return possible ? find_signal_report(captured.output) : std::nullopt;
}

void add_report(const SignalReport& report, const TrialEvents& events, Ending& ending) {
  ending.message = report.message;
  if (ending.signal == report.signal && culprit_of(ending) != nullptr) return;
  ending.final_signal = ending.signal == report.signal ? 0 : ending.signal;
  ending.signal = report.signal;
  ending.observed = events.exit.code == 0 ? Observed::descendant : Observed::signal;
  ending.address = report.address;
  ending.stack_overflow = report.stack_overflow;
  ending.processes = {
      {.is_root = true,
       .threads = {{.ids = {0}, .is_main = true, .is_culprit = true, .frames = report.frames}}}};
  if (report.frames.empty()) ending.processes.clear();
}

Outcome outcome_of(const TrialEvents& events, const Captured& captured, int signal) {
  if (events.exit.code == skip_exit_code) return Outcome::not_run;
  if (events.exit.code != 0 && captured.sticky_error) return Outcome::gpu_fault;
  if (is_crash_signal(signal)) return Outcome::crashed;
  if (events.timed_out) return Outcome::hung;
  if (signal != 0) return Outcome::killed;
  return events.exit.code == 0 ? Outcome::passed : Outcome::failed;
}

/// pytest keeps a test's output to itself, and loses it when the process dies.
Captured with_captured_output(Captured captured, const TrialEvents& events) {
  for (const auto& process : events.traced.crashes) {
    const std::string& text = process.last_words.captured_output;
    if (trim(text).empty()) continue;
    captured.output.tail +=
        fmt::format("\n[what process {} had written to a temporary file]\n{}", process.snapshot.pid, text);
    if (!captured.sticky_error) captured.sticky_error = find_sticky_error(text);
  }
  return captured;
}

/// The output of a trial has that of all its processes, so glibc's own record is the better source.
void add_message(const Captured& captured, const CrashedProcess* crash, Ending& ending) {
  if (ending.outcome == Outcome::gpu_fault && captured.sticky_error) {
    const Diagnosis named = read_kernel_report(captured.sticky_error->line + "\n" + joined(captured.output));
    ending.cuda_error = captured.sticky_error->name;
    ending.kernel = named.kernel;
    ending.message = contains(named.error, "Assertion") ? named.report : captured.sticky_error->line;
    // The driver's line starts with the time of day.
    if (named.error.starts_with("CUDBG_")) ending.message = "the driver reported " + named.error;
  } else if (ending.outcome == Outcome::failed || ending.outcome == Outcome::not_run) {
    ending.message = failure_message(captured.output);
  } else if (ending.signal == SIGABRT) {
    const bool is_recorded = crash != nullptr && !crash->last_words.abort_message.empty();
    ending.message = is_recorded ? crash->last_words.abort_message : abort_message(captured.output);
  }
}

/// What release 0.1 made of the same events. It took a fault that ended in its own handler for a plain
/// failure.
std::string former_signature(Ending ending, const TrialEvents& events, const CrashedProcess* crash,
                             bool reported) {
  if (reported || (crash != nullptr && crash->ended_by_handler)) {
    ending = {.exit_code = events.exit.code, .signal = signal_in(events.exit)};
    if (crash != nullptr) add_stack(*crash, ending);
    ending.outcome = ending.signal == 0 ? Outcome::failed : Outcome::crashed;
  }
  return former_signature_of(ending);
}

Ending judge(const TrialEvents& events, const Captured& captured, const Launch& launch) {
  Ending ending{.exit_code = events.exit.code, .signal = signal_in(events.exit)};
  if (ending.signal != 0) ending.observed = events.exit.code ? Observed::exit_code : Observed::signal;
  const auto crashes = crashes_in(events, launch);
  const CrashedProcess* first = crashes.empty() ? nullptr : crashes.front();
  if (first != nullptr) add_crash(*first, ending);
  const auto report = is_processor_fault(ending.signal) && first == nullptr
                          ? std::nullopt
                          : believed_report(events, captured, launch);
  const bool only_reported = report && ending.signal != report->signal;
  if (report) add_report(*report, events, ending);

  ending.outcome = outcome_of(events, captured, ending.signal);
  if (ending.signal == 0 && events.timed_out) ending.processes = blame_process(events.traced.hung);
  add_message(captured, first, ending);
  for (const auto& process : events.traced.crashes) {
    if (ending.outcome != Outcome::failed || is_fatal(process) || process.exit.code == 0 ||
        !ending.processes.empty())
      continue;
    ending.message = fmt::format("its own handler caught {} and exited", signal_name(process.cause.signal));
    add_stack(process, ending);
  }
  ending.former_signature = former_signature(ending, events, first, only_reported);
  if (ending.outcome == Outcome::hung) blame_stuck_thread(ending.processes);
  if (ending.outcome != Outcome::passed) add_python_report(captured.output, ending);

  for (const auto* crash : std::span(crashes).subspan(
           ending.outcome == Outcome::crashed && !crashes.empty() ? 1 : crashes.size())) {
    Ending& later =
        ending.later.emplace_back(Ending{.outcome = Outcome::crashed, .exit_code = events.exit.code});
    add_crash(*crash, later);
    add_message(captured, crash, later);
    later.former_signature = former_signature_of(later);
  }
  return ending;
}

void finish(Ending& ending) {
  ending.message = one_line(ending.message, message_width);
  explain(ending);
}

}  // namespace

void classify(const TrialEvents& events, Captured captured, const Launch& launch, TrialRecord& trial) {
  captured = with_captured_output(std::move(captured), events);
  trial.output = captured.output;
  trial.texts_seen = captured.texts_seen;
  trial.mapped.assign(events.traced.mapped.begin(), events.traced.mapped.end());
  trial.programs.assign(events.traced.programs.begin(), events.traced.programs.end());
  trial.notes.assign(events.traced.notes.begin(), events.traced.notes.end());
  for (const auto& process : events.traced.crashes) {
    if (is_fatal(process) || (process.snapshot.is_root && process.exit.code != 0)) continue;
    add_to(trial.notes,
           "In some trials a {} handler caught {} and exited with code {}, which does not count as a crash.",
           process.snapshot.is_root ? "program's own" : "child process's", signal_name(process.cause.signal),
           process.exit.code.value_or(0));
  }

  Ending& ending = trial.ending;
  ending = events.start_failure ? Ending{.outcome = Outcome::not_run, .message = *events.start_failure}
                                : judge(events, captured, launch);
  finish(ending);
  // Workers that all die in the same way are one crash.
  std::set seen{ending.signature};
  std::ranges::for_each(ending.later, finish);
  std::erase_if(ending.later, [&](const Ending& crash) { return !seen.insert(crash.signature).second; });

  const bool reached = launch.reached.empty() || std::ranges::count(trial.texts_seen, launch.reached) > 0;
  if (!reached && ending.outcome != Outcome::not_run && !is_fault(ending.outcome) &&
      !selects(launch.match, trial)) {
    const std::string cause = failure_message(trial.output);
    ending.outcome = Outcome::not_run;
    ending.message =
        fmt::format("it never printed \"{}\"{}{}", launch.reached, cause.empty() ? "" : ": ", cause);
    ending.signature.clear();
    ending.former_signature = former_signature_of(ending);
    finish(ending);
  }
}

}  // namespace crashrate
