#include <csignal>

#include "base/signals.h"
#include "explain/mechanism.h"
#include "explain/output.h"
#include "logs/form.h"

// What native code, debuggers, the GPU's libraries and Linux print of a fault.
namespace crashrate::logs {
namespace {

/// Adds nothing for a signal that is no crash: handlers also report a launcher's SIGTERM.
void add_signal(const Passage& passage, const std::string& signal, const std::string& address,
                const std::string& pid, LogRecord& log) {
  const int number = parse_signal(signal).value_or(0);
  if (!is_crash_signal(number)) return;
  LogEvent& event = add_event(passage, EventKind::crash, log);
  event.status.signal = number;
  if (!pid.empty()) event.origin.pid = to_integer(pid);
  if (address == "(nil)") event.address = 0;
  if (address.starts_with("0x")) event.address = to_integer(address.substr(2), 16);
}

Fit fit_ucx(Passage& /*passage*/, std::string_view line) {
  if (line.starts_with("=====")) return Fit::end;
  return line.starts_with("==== backtrace") || starts_like(line, " 0 ") || starts_like(line, "00 ")
             ? Fit::own
             : Fit::stray;
}

void read_ucx(const Passage& passage, LogRecord& log) {
  static const Pattern caught(R"((\[[^ :]+:([0-9]+) *:[0-9a-z]+(:[0-9]+)?\] )?Caught signal ([0-9]+) \()");
  static const Pattern address(R"(Caught signal .* at address (0x[0-9a-f]+|\(nil\)))");
  if (const auto found = caught.search(passage.text))
    add_signal(passage, found->at(4), address.extract(passage.text), found->at(2), log);
}

Fit fit_open_mpi(Passage& /*passage*/, std::string_view line) {
  if (line.starts_with("*** End of error")) return Fit::end;
  return line.starts_with("Signal") || line.starts_with("Failing at") || line.starts_with('[') ? Fit::own
                                                                                               : Fit::stray;
}

void read_open_mpi(const Passage& passage, LogRecord& log) {
  static const Pattern signal(R"(^Signal: .*\(([0-9]+)\)$)");
  // A signal that a handler has raised again has a negative code, and no address.
  static const Pattern address(R"(^Signal code: .*\([0-9]\)\nFailing at address: (.*))");
  add_signal(passage, signal.extract(passage.text), address.extract(passage.text), "", log);
}

/// gdb wraps a long frame, and indents the rest of it.
Fit fit_gdb(Passage& passage, std::string_view line) {
  constexpr std::size_t widest_wrapped = 1000;
  if (line.starts_with("    ") && !line.starts_with("     ") && line.size() < widest_wrapped &&
      passage.strays == 0 && passage.stage > 0) {
    passage.text.back() = ' ';
    passage.text.append(trim(line)).push_back('\n');
    return Fit::taken;
  }
  passage.stage = starts_like(line, "#0") ? 1 : 0;
  const bool is_heading = starts_like(line, "Thread 0") && !contains(line, "received signal");
  return passage.stage > 0 || is_heading || line.starts_with("[Current thread is") ? Fit::own : Fit::stray;
}

void read_named_signal(const Passage& passage, LogRecord& log) {
  static const Pattern signal("SIG[A-Z]+");
  add_signal(passage, signal.extract(passage.text), "", "", log);
}

Fit fit_runtime(Passage& /*passage*/, std::string_view line) {
  if (line.starts_with("SUMMARY: ")) return Fit::end;
  const bool is_call = line.ends_with(')') && line.find(' ') > line.find('(');
  return line.starts_with(' ') || line.starts_with('\t') || line.starts_with('#') ||
                 line.starts_with("goroutine ") || is_call
             ? Fit::own
             : Fit::sequel;
}

void read_runtime(const Passage& passage, LogRecord& log) {
  if (const auto report = find_signal_report({passage.text})) {
    LogEvent& event = add_event(passage, EventKind::crash, log);
    event.status.signal = report->signal;
    event.address = report->address;
    event.message = report->message;
  } else if (const auto error = find_sanitizer_report({passage.text})) {
    add_event(passage, EventKind::crash, log).message = error->message;
  }
}

Fit fit_terminate(Passage& passage, std::string_view line) {
  if (passage.stage > 0) return Fit::end;
  passage.stage = line.starts_with("  what():") ? 1 : 0;
  return passage.stage > 0 ? Fit::own : Fit::stray;
}

/// Ordinary output has some of these words too, so only a runtime's own wording shows an abort.
void read_abort(const Passage& passage, LogRecord& log) {
  static const Pattern of_runtime(
      R"(^terminate called|^.+: [^ ]+:[0-9]+: .*: Assertion .*' failed\.$|^\*\*\* .* \*\*\*: terminated|^OMP: Error #|^LLVM ERROR: )");
  const Ending aborted{.outcome = Outcome::crashed,
                       .signal = SIGABRT,
                       .message = std::string(trim(abort_message({passage.text})))};
  if (aborted.message.empty() || contains(aborted.message, "], thread: [")) return;
  const bool is_sure =
      of_runtime.found_in(passage.text) || has_damaged_heap(aborted) || has_bad_free(aborted);
  LogEvent& event = add_event(passage, is_sure ? EventKind::crash : EventKind::last_words, log);
  event.message = aborted.message;
  event.status.signal = is_sure ? SIGABRT : 0;
  event.gpu_error = find_sticky_error(passage.text);
}

void read_gpu_error(const Passage& passage, LogRecord& log) {
  auto error = find_sticky_error(passage.text);
  // A server logs what its users have typed.
  if (!error || passage.level == Level::info) return;
  // The threads of a kernel all fail its assertion.
  if (const LogEvent* last = log.events.empty() ? nullptr : &log.events.back();
      last != nullptr && last->gpu_error && last->gpu_error->name == error->name &&
      last->kind == EventKind::gpu_error && last->origin == passage.origin && last->file == passage.file &&
      contains(last->text, "] Assertion "))
    return;
  LogEvent& event = add_event(passage, EventKind::gpu_error, log);
  event.message = error->line;
  event.gpu_error = std::move(error);
}

Fit fit_kernel_report(Passage& /*passage*/, std::string_view line) {
  return line.starts_with("========= ") || contains(line, "coredump: ") ? Fit::own : Fit::stray;
}

void read_kernel_name(const Passage& passage, LogRecord& log) {
  add_event(passage, EventKind::kernel_report, log);
}

LogEvent& add_kernel_event(const Passage& passage, EventKind kind, const std::string& pid, LogRecord& log) {
  LogEvent& event = add_event(passage, kind, log);
  event.origin = {.pid = to_integer(pid)};
  event.message = first_line(passage);
  event.is_from_kernel = true;
  return event;
}

void read_dmesg(const Passage& passage, LogRecord& log) {
  static const Pattern segfault(R"(\[([0-9]+)\]: segfault at ([0-9a-f]+) ip )");
  static const Pattern trap(
      R"(traps: .*\[([0-9]+)\] (general protection|trap invalid opcode|trap divide error))");
  static const Pattern killed(R"(Killed process ([0-9]+) \(.*\),? (UID|total-vm))");
  static const Pattern xid(R"(NVRM: Xid \([^)]*\): ([0-9]+)(, pid=([0-9]+))?)");
  // Faults of a kernel, then of memory, of links and of the bus. Other numbers are also logged for healthy
  // jobs.
  static const Pattern is_fatal("^(13|31|43|48|94|95|74|79)$");
  if (const auto fault = segfault.search(passage.text)) {
    LogEvent& event = add_kernel_event(passage, EventKind::crash, fault->at(1), log);
    event.status.signal = SIGSEGV;
    event.address = to_integer(fault->at(2), 16);
  } else if (const auto trapped = trap.search(passage.text)) {
    const int signal = trapped->back().ends_with("opcode") ? SIGILL : SIGFPE;
    add_kernel_event(passage, EventKind::crash, trapped->at(1), log).status.signal =
        trapped->back().starts_with("trap") ? signal : SIGSEGV;
  } else if (const auto kill = killed.search(passage.text)) {
    add_kernel_event(passage, EventKind::memory_kill, kill->at(1), log).status.signal = SIGKILL;
  } else if (const auto error = xid.search(passage.text)) {
    LogEvent& event = add_kernel_event(passage, EventKind::gpu_error, error->back(), log);
    if (is_fatal.found_in(error->at(1))) event.gpu_error = {.line = event.message};
  }
}

}  // namespace

std::vector<Form> crash_forms() {
  return {
      {.words = {"Caught signal "},
       .start = Pattern(R"(Caught signal [0-9]+ \([A-Za-z /]+: )"),
       .read = read_ucx,
       .fit = fit_ucx},
      {.words = {"*** Process received signal"}, .read = read_open_mpi, .fit = fit_open_mpi},
      {.words = {"received signal SIG", "terminated with signal SIG"},
       .start = Pattern(
           R"((Program|Thread [0-9.]+( ".*")?) (received|terminated with) signal SIG(SEGV|BUS|FPE|ILL|ABRT|SYS), )"),
       .read = read_named_signal,
       .fit = fit_gdb,
       .most_strays = 40},
      // Abseil's, as in Ray, and glog's.
      {.words = {"*** SIG"},
       .start = Pattern(R"(^\*\*\* SIG[A-Z]+ (\(@0x[0-9a-f]+\) )?received )"),
       .read = read_named_signal,
       .starts_at_word = true},
      {.words = {"Sanitizer: ", "[signal SIG", "#  SIG"},
       .start = Pattern(R"(^(==[0-9]+==)? ?(ERROR|WARNING): [A-Za-z]+Sanitizer: |^\[signal SIG|^#  SIG)"),
       .read = read_runtime,
       .fit = fit_runtime},
      {.words = {"terminate called "},
       .start = Pattern("^terminate called (after throwing|without an active|recursively)"),
       .read = read_abort,
       .fit = fit_terminate,
       .starts_at_word = true},
      {.words = {"free(): ", "alloc(): ", "_chunk(): ", "_consolidate(): ", "double free or",
                 "corrupted size", "corrupted double-", "Assertion `", "Assertion '", "Check failed",
                 "detected ***", "Fatal glibc", "OMP: Error", "LLVM ERROR", "pure virtual method"},
       .read = read_abort},
      {.words = sticky_error_hints(), .read = read_gpu_error},
      {.words = {"= Invalid _", "coredump: Detected an"}, .read = read_kernel_name, .fit = fit_kernel_report},
      {.words = {": segfault at ", "traps: ", "Killed process ", "NVRM: Xid"}, .read = read_dmesg},
  };
}

}  // namespace crashrate::logs
