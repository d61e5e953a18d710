#include <csignal>

#include "explain/output.h"
#include "logs/form.h"

// What launchers, schedulers and shells say of the processes that they started.
namespace crashrate::logs {
namespace {

/// The line is the launcher's, so a pid or a local rank in its prefix is not that of the process.
LogEvent& add_exit(const Passage& passage, const ExitStatus& status, LogRecord& log) {
  LogEvent& event = add_event(passage, EventKind::exit, log);
  event.origin = {.task = passage.origin.task};
  event.status = status;
  event.message = trim(first_line(passage));
  return event;
}

void read_clean_up(const Passage& passage, LogRecord& log) {
  static const Pattern pid("process ([0-9]+)");
  add_event(passage, EventKind::clean_up, log).origin = {.pid = id_from(pid.extract(passage.text))};
}

void read_cancel(const Passage& passage, LogRecord& log) {
  LogEvent& event = add_event(passage, EventKind::cancel, log);
  event.origin = {};
  event.status.signal = SIGTERM;
  event.message = first_line(passage);
}

void read_memory_kill(const Passage& passage, LogRecord& log) {
  LogEvent& event = add_event(passage, EventKind::memory_kill, log);
  event.origin = {};
  event.status.signal = SIGKILL;
  event.message = trim(first_line(passage));
}

void read_torchruns_exit(const Passage& passage, LogRecord& log) {
  static const Pattern failed(R"(failed \(exitcode: (-?[0-9]+)\) local_rank: ([0-9]+) \(pid: ([0-9]+)\))");
  const auto found = failed.search(passage.text);
  if (!found) return;
  LogEvent& event = add_exit(passage, status_from(found->at(1)), log);
  if (passage.origin.pid) log.launchers.insert(*passage.origin.pid);
  event.message = found->front();
  event.origin.local_rank = id_from(found->at(2));
  event.origin.pid = id_from(found->at(3));
}

Fit fit_indented(Passage& /*passage*/, std::string_view line) {
  if (starts_like(line, "[0") || line.starts_with("-----") || line.starts_with("=====") ||
      contains(line, "(local_rank: "))
    return Fit::end;
  return line.starts_with("  ") ? Fit::own : Fit::stray;
}

/// For a script with @record, an entry also has the rank's traceback, indented.
void read_torchruns_entry(const Passage& passage, LogRecord& log) {
  static const Pattern entry(
      R"(rank +: ([0-9]+) \(local_rank: ([0-9]+)\) *\n +exitcode +: (-?[0-9]+) \(pid: ([0-9]+)\))");
  static const Pattern indent("^  ");
  const auto found = entry.search(passage.text);
  if (!found) return;
  const Origin origin{id_from(found->at(1)), id_from(found->at(2)), passage.origin.task,
                      id_from(found->at(4))};
  if (const std::size_t start = passage.text.find(traceback_heading); start != std::string::npos) {
    Passage quoted = passage;
    quoted.origin = origin;
    quoted.text = indent.replace(passage.text.substr(start), [](const Strings&) { return ""; });
    const std::size_t known = log.events.size();
    read_traceback(quoted, log);
    for (auto& event : std::span(log.events).subspan(known))
      std::tie(event.caught, event.is_quoted) = std::pair(Caught::no, true);
  }
  LogEvent& event = add_exit(passage, status_from(found->at(3)), log);
  event.origin = origin;
  event.message = fmt::format("rank {}, exitcode {}", found->at(1), found->at(3));
}

void read_sruns_exits(const Passage& passage, LogRecord& log) {
  // That bounds the memory for a line such as "tasks 0-999999".
  constexpr std::size_t most_events = 60'000;
  static const Pattern ended("error: [^ ]+: tasks? ([0-9,-]+): (Exited with exit code ([0-9]+)|.*)");
  const auto found = ended.search(passage.text);
  if (!found) return;
  const bool is_for_memory = found->at(2) == "Out Of Memory";
  const ExitStatus status{status_from(found->at(3)).code,
                          is_for_memory ? SIGKILL : signal_described(found->at(2))};
  log.has_srun = true;
  Passage brief{.file = passage.file,
                .order = passage.order,
                .progress = passage.progress,
                .text = whole_words(passage.text, 200) + "\n"};
  for (const auto& range : split(found->at(1), ",")) {
    const auto first = id_from(range.substr(0, range.find('-')));
    const auto last = id_from(range.substr(range.find('-') + 1));
    for (brief.origin.task = first; first && brief.origin.task <= last; ++*brief.origin.task) {
      if (log.events.size() >= most_events) {
        log.is_partial = true;
        return;
      }
      add_exit(brief, status, log).is_for_memory = is_for_memory;
    }
  }
}

Fit fit_until_rule(Passage& /*passage*/, std::string_view line) {
  return line.starts_with("-----") ? Fit::end : Fit::sequel;
}

void read_mpiruns_exit(const Passage& passage, LogRecord& log) {
  static const Pattern signalled(
      R"(process rank ([0-9]+) with PID ([0-9]+) on node [^ ]+\sexited\s+on\s+signal\s+([0-9]+))");
  static const Pattern exited(R"(Process name: .*,([0-9]+)\]\s+Exit code: +([0-9]+))");
  static const Pattern aborted(
      R"(MPI_ABORT was invoked on rank ([0-9]+) in communicator MPI_COMM_WORLD(.|\n)*(with errorcode|Errorcode:) -?([0-9]+))");
  if (const auto found = signalled.search(passage.text)) {
    LogEvent& event = add_exit(passage, status_from("-" + found->at(3)), log);
    event.origin.rank = id_from(found->at(1));
    // Open MPI 4 prints 0 here.
    if (found->at(2) != "0") event.origin.pid = id_from(found->at(2));
    return;
  }
  for (const auto* shape : {&exited, &aborted}) {
    const auto found = shape->search(passage.text);
    if (!found) continue;
    LogEvent& event = add_exit(passage, status_from(found->back()), log);
    event.origin.rank = id_from(found->at(1));
    if (shape == &exited) event.message = fmt::format("rank {}, exit code {}", found->at(1), found->back());
    return;
  }
}

/// The rank that it names may be one that it has killed itself.
void read_mpichs_exit(const Passage& passage, LogRecord& log) {
  static const Pattern signal("SIGNAL: ([0-9]+)");
  add_exit(passage, status_from("-" + signal.extract(passage.text)), log);
}

/// Lightning then kills the other ranks, and itself.
void read_lightnings_exit(const Passage& passage, LogRecord& log) {
  static const Pattern ended(
      R"(\[rank: ([0-9]+)\] Child process with PID ([0-9]+) terminated with code (-?[0-9]+))");
  const auto found = ended.search(passage.text);
  if (!found) return;
  add_exit(passage, status_from(found->at(3)), log).origin = {.rank = id_from(found->at(1)),
                                                              .pid = id_from(found->at(2))};
  add_event(passage, EventKind::clean_up, log).origin = {};
}

void read_lost_worker(const Passage& passage, LogRecord& log) {
  static const Pattern pid("(?:Worker PID:|pid) ([0-9]+)");
  static const Pattern code("died, exit code: (-?[0-9]+)");
  LogEvent& event = add_exit(passage, status_from(code.extract(passage.text)), log);
  event.origin.pid = id_from(pid.extract(passage.text));
  // Ray runs a dead worker's task again.
  event.caught = Caught::unlikely;
}

void read_shells_notice(const Passage& passage, LogRecord& log) {
  static const Pattern notice(
      R"((?:^|: line [0-9]+: +[0-9]+ |^\[[0-9]+\][-+ ] +(?:[0-9]+ )?|^zsh: |\|.*\] ?|\*\*\* \[.*\] )((?i:Segmentation fault|Aborted|Bus error|Floating point exception|Illegal instruction|Killed)))");
  std::string words = notice.extract(passage.text);
  // zsh has them in lower case.
  if (!words.empty()) words[0] = static_cast<char>(std::toupper(words[0]));
  const int signal = signal_described(words);
  if (signal == 0) return;
  LogEvent& event = add_exit(passage, {.signal = signal}, log);
  event.origin = passage.origin;
  // Scripts kill their own helpers, and tools print the bare word when a user declines.
  if (signal == SIGKILL || first_line(passage) == "Aborted") event.caught = Caught::unlikely;
}

void read_exit_code(const Passage& passage, LogRecord& log) {
  static const Pattern code(R"((?i)(?:code|status)[:= ]+(-?[0-9]+))");
  static const Pattern of_the_job(
      R"(^##\[error\]Process completed|^ *(Exit Code|= +EXIT CODE): |exits with return code)");
  // Any program may say so of a command that it ran. It is the job's end only at the end of the log.
  constexpr std::int64_t last_lines = 3;
  static const Pattern of_a_whole(
      R"((?i)^\W*(([^ ]+ )?exit|(finished|done|ended|failed),? )|\b(job|process|script|training|program|command|container|python3?|torchrun|[sm][a-z]*run)\b)");
  const bool is_last =
      log.files[passage.file].progress - passage.progress <= last_lines && of_a_whole.found_in(passage.text);
  const ExitStatus status = status_from(code.extract(passage.text));
  if ((is_last || of_the_job.found_in(passage.text)) && (status.code || status.signal != 0))
    add_exit(passage, status, log);
}

void read_summary_of_tests(const Passage& passage, LogRecord& log) {
  static const Pattern failed("[0-9] (failed|error)|^FAILED");
  add_exit(passage, {failed.found_in(passage.text) ? 1 : 0}, log);
}

}  // namespace

std::vector<Form> launcher_forms() {
  return {
      {.words = {"closing signal SIG", "forcefully exiting via", "via signal SIGTERM", "Terminating StepId",
                 "Terminating job step", "srun: Job step aborted"},
       .read = read_clean_up},
      {.words = {"CANCELLED AT", "death signal, shutting", "The operation was canceled"},
       .start = Pattern(
           R"(\*\*\* (JOB|STEP) .* CANCELLED AT |Received [^ ]+ death signal|^##\[error\]The operation)"),
       .read = read_cancel},
      {.words = {"oom_kill event", "oom-kill event", "OOMKilled", "killed due to memory pressure"},
       .start = Pattern(
           R"re(Detected [1-9][0-9]* oom.kill event|[Rr]eason"?: +"?OOMKilled|[0-9]/[0-9]+ +OOMKilled|killed due to memory pressure \(OOM\))re"),
       .read = read_memory_kill},
      {.words = {"failed (exitcode: "}, .read = read_torchruns_exit},
      {.words = {"(local_rank: "},
       .start = Pattern(R"(^ *rank +: [0-9]+ \()"),
       .read = read_torchruns_entry,
       .fit = fit_indented},
      {.words = {"srun: error: "}, .read = read_sruns_exits, .starts_at_word = true},
      {.words = {"noticed that process rank", "Process name: [", "MPI_ABORT was invoked"},
       .read = read_mpiruns_exit,
       .fit = fit_until_rule,
       .most_strays = 4},
      {.words = {"KILLED BY SIGNAL: "},
       .start = Pattern("^= +KILLED BY SIGNAL: [0-9]"),
       .read = read_mpichs_exit},
      {.words = {"FAILED ("},
       .start = Pattern(R"(^FAILED \((failures|errors)=[0-9])"),
       .read = read_summary_of_tests},
      {.words = {"Child process with PID"}, .read = read_lightnings_exit},
      {.words = {"A worker died or was killed", "died unexpectedly", "died, exit code"},
       .start = Pattern("A worker died or was killed while|(Worker|Engine core) proc .* died "
                        "unexpectedly|Worker .* pid [0-9]+ died, exit code"),
       .read = read_lost_worker},
      {.words = {"Segmentation fault", "Aborted", "Bus error", "Floating point exception",
                 "Illegal instruction", "Killed", "segmentation fault", "zsh: killed"},
       .start = Pattern(
           R"((^|\|.*\] ?)(Segmentation fault|Bus error|Floating point exception|Illegal instruction|Aborted|Killed)( \(core dumped\))?$|)"
           R"((: line [0-9]+: +[0-9]+ |^\[[0-9]+\][-+ ] +([0-9]+ )?|^zsh: |^make.*\*\*\* \[.*\] )[A-Za-z][a-z ]+( \(core dumped\)|  |$))"),
       .read = read_shells_notice},
      {.words = {"exit code", "exit status", "exited with code", "return code"},
       .start = Pattern(
           R"((?i)(exit (code|status)|exited with code|with return code)[:= ]+-?[0-9]+(\.| \(interrupted by .*\))?$)"),
       .read = read_exit_code},
      {.words = {" failed", " passed", " error in", " errors in"},
       .start = Pattern(R"(^(=+ )?[0-9]+ (failed|passed|errors?)(, [0-9]+ [a-z]+)* in [0-9.]+s)"),
       .read = read_summary_of_tests},
  };
}

}  // namespace crashrate::logs
