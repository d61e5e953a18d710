#include "explain/ending.h"

#include <csignal>
#include <ranges>

#include "base/signals.h"
#include "explain/bug.h"
#include "explain/googletest.h"
#include "explain/hang.h"
#include "explain/launches.h"
#include "explain/log_ending.h"
#include "explain/output.h"
#include "explain/rank_ending.h"
#include "explain/signature.h"

namespace crashrate {
namespace {

constexpr int skip_exit_code = 77;
constexpr std::size_t message_width = 300;

/// A handler that never returns from a fault, and exits with an error, is how ASan, Go and the JVM die.
bool is_fatal(const Crash& crash) {
  return !crash.ended_by_handler || (crash.exit.code != 0 && is_processor_fault(crash.signal));
}

/// The first crash comes first: a parent often aborts because its worker has died. But a trial that itself
/// ends with exit 139 is a SIGSEGV, whatever came before.
std::vector<const Crash*> crashes_in(const Snapshot& job, bool root_only) {
  std::vector<const Crash*> crashes;
  for (const auto& crash : job.crashes) {
    if (is_fatal(crash) && (crash.process.is_root || !root_only)) crashes.push_back(&crash);
  }
  if (signal_in(job.exit) == SIGSEGV) {
    const auto explaining =
        std::ranges::find(crashes, SIGSEGV, [](const auto* one) { return signal_in(one->exit); });
    // A null stands for the exit code itself.
    const auto* first = explaining == crashes.end() ? nullptr : *explaining;
    std::erase(crashes, first);
    crashes.insert(crashes.begin(), first);
  }
  return crashes;
}

void add_stack(const Crash& crash, Ending& ending) {
  ending.address = crash.address;
  ending.was_sent = crash.was_sent;
  ending.processes = {crash.process};
  ending.stack_overflow = crash.stack_overflow;
}

void add_crash(const Crash& crash, Ending& ending) {
  const int final_signal = signal_in(crash.exit);
  ending.signal = crash.signal;
  if (is_crash_signal(final_signal) && final_signal != ending.signal) ending.final_signal = final_signal;
  if (!is_crash_signal(final_signal) && !crash.ended_by_handler) {
    ending.observed = Observed::tracer;
  } else if (!crash.process.is_root) {
    ending.observed = Observed::descendant;
  } else {
    ending.observed = crash.exit.code && !crash.ended_by_handler ? Observed::exit_code : Observed::signal;
  }
  add_stack(crash, ending);
}

/// A report in the output is believed only if a process may have made it, so that a log that is merely
/// printed is no crash.
std::optional<SignalReport> believed_report(const Snapshot& job, bool root_only) {
  const bool possible = job.root_may_report || (job.any_may_report && !root_only);
  return possible ? find_signal_report(job.output) : std::nullopt;
}

void add_report(const SignalReport& report, const Snapshot& job, Ending& ending) {
  ending.message = report.message;
  if (ending.signal == report.signal && culprit_of(ending) != nullptr) return;
  ending.final_signal = ending.signal == report.signal ? 0 : ending.signal;
  ending.signal = report.signal;
  ending.observed = job.exit.code == 0 ? Observed::descendant : Observed::signal;
  ending.address = report.address;
  ending.stack_overflow = report.stack_overflow;
  add_printed_stack(report.frames, ending);
}

/// A sanitizer may let the program go on, and exit with any code.
void add_sanitizer_report(const Snapshot& job, bool root_only, Ending& ending) {
  const auto maps_one = [](const Strings& libraries) {
    static const Pattern runtime(R"(/lib(clang_rt\.)?(hw)?(a|t|l|m|ub)san[^/]*\.so)");
    return std::ranges::any_of(libraries, [](const std::string& path) { return runtime.found_in(path); });
  };
  if (is_processor_fault(ending.signal) || (root_only && job.exit.code == 0)) return;
  const auto report = find_sanitizer_report(job.output);
  if (!report || !(job.has_sanitizer || job.root_may_report || std::ranges::any_of(job.mapped, maps_one)))
    return;
  ending.sanitizer = report->error;
  ending.message = report->message;
  if (!is_crash_signal(ending.signal)) ending.signal = 0;
  add_printed_stack(report->frames, ending);
}

Outcome outcome_of(const Snapshot& job, const Ending& ending) {
  const int signal = ending.signal;
  if (job.exit.code == skip_exit_code) return Outcome::not_run;
  // The driver aborts a process that it has dumped, and its parent may take no notice.
  if (job.gpu_error &&
      (job.exit.code != 0 || (signal == SIGABRT && !job.gpu_work.empty() && job.gpu_work.front().dumped)))
    return Outcome::gpu_fault;
  if (is_crash_signal(signal) || !ending.sanitizer.empty()) return Outcome::crashed;
  if (job.is_stalled) return Outcome::hung;
  if (signal != 0) return Outcome::killed;
  if (job.source == Observed::live || job.source == Observed::log) return Outcome::passed;
  return job.exit.code == 0 ? Outcome::passed : Outcome::failed;
}

/// They are only shown. Nothing says that they are its reason, so they are no part of its signature.
void add_last_words(const Crash& crash, Ending& ending) {
  static const Pattern aborting("^_*(GI_+)?(abort|raise|pthread_kill)");
  const Thread* culprit = culprit_of(ending);
  if (culprit != nullptr && passes_through(*culprit, aborting))
    ending.last_words = last_words_in(crash.hidden_output.empty() ? crash.last_words : crash.hidden_output);
}

/// The output of a trial has that of all its processes, so glibc's own record is the better source.
void add_message(const Snapshot& job, const Crash* crash, Ending& ending) {
  if (ending.outcome == Outcome::gpu_fault && job.gpu_error) {
    add_gpu_error(*job.gpu_error, joined(job.output), ending);
    add_launches(job.gpu_work, ending);
  } else if (ending.outcome == Outcome::failed || ending.outcome == Outcome::not_run) {
    ending.message = failure_message(job.output);
  } else if (ending.signal == SIGABRT && ending.sanitizer.empty()) {
    const bool is_recorded = crash != nullptr && !crash->abort_message.empty();
    ending.message = is_recorded ? crash->abort_message : abort_message(job.output);
    if (crash != nullptr && ending.message.empty()) add_last_words(*crash, ending);
  }
  const bool has_raised = ending.outcome == Outcome::failed || ending.outcome == Outcome::gpu_fault;
  if (has_raised || contains(ending.message, "what():") || contains(ending.message, "after throwing"))
    ending.exception = exception_in(job.output);
}

void add_printed_place(const Output& output, Ending& ending) {
  add_python_report(output, ending);
  if (is_fault(ending.outcome) && ending.test.empty()) ending.test = running_googletest(output);
}

/// The output of a job counts only if it shows a failure, and nothing better was seen.
std::optional<Ending> ending_in_log(const Snapshot& job) {
  if (!job.log || job.is_traced || !job.crashes.empty() || !job.alive.empty()) return std::nullopt;
  Ending logged = explain_log(*job.log).ending;
  if (job.source == Observed::log && (logged.outcome != Outcome::passed || !job.is_stalled)) return logged;
  logged.exit_code = job.exit.code;
  if (logged.signal == 0) logged.observed.reset();
  return logged.outcome == Outcome::passed || job.gpu_error ? std::nullopt : std::optional(logged);
}

Ending ending_of_processes(const Snapshot& job, bool root_only) {
  Ending ending{.exit_code = job.exit.code, .signal = signal_in(job.exit)};
  if (ending.signal != 0) ending.observed = job.exit.code ? Observed::exit_code : Observed::signal;
  const auto crashes = crashes_in(job, root_only);
  const Crash* first = crashes.empty() ? nullptr : crashes.front();
  if (first != nullptr) add_crash(*first, ending);
  const auto report =
      is_processor_fault(ending.signal) && first == nullptr ? std::nullopt : believed_report(job, root_only);
  if (report) add_report(*report, job, ending);

  add_sanitizer_report(job, root_only, ending);

  ending.outcome = outcome_of(job, ending);
  if (ending.signal == 0 && !job.alive.empty() && ending.sanitizer.empty())
    ending.processes = job.is_stalled ? with_culprits_first(job.alive) : job.alive;
  add_running_kernel(job.gpu_work, ending);
  if (ending.outcome == Outcome::killed && ending.signal == SIGKILL && job.has_memory_kill)
    ending.shortage = Shortage::host_kill;
  add_message(job, first, ending);
  for (const auto& crash : job.crashes) {
    if (ending.outcome != Outcome::failed || is_fatal(crash) || crash.exit.code == 0 ||
        !ending.processes.empty())
      continue;
    ending.message = fmt::format("its own handler caught {} and exited", signal_name(crash.signal));
    add_stack(crash, ending);
  }

  if (ending.outcome != Outcome::passed) add_printed_place(job.output, ending);

  if (job.source) ending.observed = job.source;
  identify(ending);
  if (ending.outcome != Outcome::crashed) return ending;

  // Workers that all die in the same way are one crash.
  std::set seen{ending.signature};
  for (const auto* crash : crashes | std::views::drop(1)) {
    Ending later{.outcome = Outcome::crashed, .exit_code = job.exit.code};
    add_crash(*crash, later);
    add_message(job, crash, later);
    identify(later);
    if (seen.insert(later.signature).second) ending.later.push_back(std::move(later));
  }
  return ending;
}

}  // namespace

int signal_in(const ExitStatus& exit) {
  const int reported = exit.code.value_or(0) - 128;
  return is_crash_signal(reported) || reported == SIGKILL || reported == SIGTERM ? reported : exit.signal;
}

void add_printed_stack(const std::vector<Frame>& frames, Ending& ending) {
  const Thread printed{.is_main = true, .is_culprit = true, .frames = frames};
  ending.processes = {{.is_root = true, .threads = {printed}}};
  if (frames.empty()) ending.processes.clear();
}

void add_gpu_error(const StickyError& error, const std::string& output, Ending& ending) {
  const Diagnosis named = read_kernel_report(error.line + "\n" + output);
  ending.cuda_error = error.name;
  ending.kernel = named.kernel;
  ending.message = contains(named.error, "Assertion") ? named.report : error.line;
  ending.was_dumped = named.error.starts_with("CUDBG_");
  // The driver's line starts with the time of day.
  if (ending.was_dumped) ending.message = "the driver reported " + named.error;
}

Ending ending_of(const Snapshot& job, bool root_only) {
  auto logged = ending_in_log(job);
  Ending ending = logged ? std::move(*logged) : ending_of_processes(job, root_only);
  return root_only ? ending : ending_among_ranks(job, std::move(ending));
}

void identify(Ending& ending) {
  ending.message = one_line(ending.message, message_width);
  ending.phase = phase_of(ending);
  ending.signature = signature_of(ending);
  if (ending.outcome != Outcome::passed) ending.bug = bug_of(ending);
}

Strings notes_on_handled_faults(const Snapshot& job) {
  Strings notes;
  for (const auto& crash : job.crashes) {
    if (is_fatal(crash) || (crash.process.is_root && crash.exit.code != 0)) continue;
    add_to(notes,
           "In some trials a {} handler caught {} and exited with code {}, which does not count as a crash.",
           crash.process.is_root ? "program's own" : "child process's", signal_name(crash.signal),
           crash.exit.code.value_or(0));
  }
  return notes;
}

}  // namespace crashrate
