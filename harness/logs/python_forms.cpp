#include <csignal>

#include "base/signals.h"
#include "explain/output.h"
#include "logs/form.h"

namespace crashrate::logs {
namespace {

/// A traceback's stage is the number of exceptions that its frames still lack, less one, or one of these.
constexpr int has_raised = -1;
constexpr int is_linked = -2;

constexpr std::string_view while_handling = "During handling of the above exception";

/// Any class can be raised. But a line such as "Loss: 0.3" may come in between, so `is_expected` must be set
/// for a name that does not look like an exception's.
bool is_exception_line(std::string_view line, bool is_expected) {
  const auto is_in_name = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '<' || c == '>';
  };
  const std::string_view name(line.begin(), std::ranges::find_if_not(line, is_in_name));
  const std::string_view rest = line.substr(name.size());
  if (name.empty() ||
      !(rest.empty() || rest.starts_with(": ") || rest == ":" || name.ends_with("RayTaskError")))
    return false;
  if (name.ends_with("Error") || name.ends_with("Exception") || name.ends_with("Interrupt")) return true;
  const std::string_view type = name.substr(name.rfind('.') + 1);
  if (type.size() < name.size())
    return !type.empty() && std::isalpha(static_cast<unsigned char>(name.back())) != 0 &&
           (is_expected || !rest.empty());
  const auto is_lower = [](unsigned char c) { return std::islower(c) != 0; };
  return is_expected && !is_lower(name.front()) && std::ranges::any_of(name, is_lower) &&
         !starts_like(rest, ": 0");
}

bool is_link(std::string_view line) {
  return line.starts_with("The above exception was the direct cause") || line.starts_with(while_handling) ||
         (line.starts_with("-- Process ") && line.ends_with("following error:"));
}

Fit fit_frames(Passage& passage, std::string_view line) {
  const bool has_heading = passage.text.starts_with(traceback_heading);
  if (line.ends_with(traceback_heading)) {
    if (!has_heading) return Fit::end;
    passage.is_mixed = true;
    ++passage.stage;
    return Fit::own;
  }
  if (line.starts_with(' ')) return Fit::own;
  if (!is_exception_line(line, has_heading && passage.strays == 0)) return Fit::stray;
  --passage.stage;
  passage.gist = passage.text.size();
  return Fit::own;
}

/// A chain of exceptions is one report, and so is an exception with that of a worker within it.
Fit fit_traceback(Passage& passage, std::string_view line) {
  if (passage.stage >= 0) return fit_frames(passage, line);
  if (line.ends_with(traceback_heading)) {
    if (passage.stage != is_linked && !line.starts_with("Original ")) return Fit::end;
    passage.stage = 0;
    return Fit::own;
  }
  // Ray gives a task's frames with no heading.
  if (line.starts_with("  File \"") && passage.gist < passage.text.size() &&
      std::string_view(passage.text).substr(passage.gist).starts_with("ray.exceptions.RayTaskError")) {
    passage.text.append(traceback_heading).push_back('\n');
    passage.stage = 0;
    return Fit::own;
  }
  // A long message is indented, as that of load_state_dict is.
  if (passage.strays == 0 && line.starts_with('\t')) return Fit::own;
  if (!is_link(line)) return Fit::sequel;
  passage.stage = is_linked;
  return Fit::own;
}

Caught how_caught(const Passage& passage, bool is_from_outermost) {
  static const Pattern ignored(R"((Exception ignored (in|while|on)|--- Logging error ---).*\n*\z)");
  if (passage.level == Level::warning || ignored.found_in(passage.before)) return Caught::yes;
  // torch puts a rank's prefix on the tracebacks that reach sys.excepthook.
  if (passage.has_torch_prefix && passage.level == Level::none && passage.margin.empty() && is_from_outermost)
    return Caught::no;
  return is_from_outermost ? Caught::unlikely : Caught::maybe;
}

/// Some exceptions tell how another process ended.
void add_child(LogEvent& event) {
  static const Pattern loader(R"(DataLoader worker \(pid ([0-9]+)\) is killed by signal: (.*))");
  static const Pattern named(
      R"((?:ProcessExitedException: process ([0-9]+) terminated with signal |CalledProcessError: .* died with <Signals\.)(SIG[A-Z]+))");
  static const Pattern numbered("SignalException: Process [0-9]+ got signal: ([0-9]+)");
  static const Pattern spawned(
      "^-- Process ([0-9]+) terminated with the following error|ProcessExitedException: process ([0-9]+) ");
  for (const auto& line : event.chain) {
    if (const auto worker = loader.search(line)) {
      event.child = to_integer(worker->at(1));
      event.status.signal = signal_described(worker->at(2));
      event.message = line;
    } else if (const auto child = named.search(line)) {
      event.status.signal = parse_signal(child->back()).value_or(0);
    } else if (const auto own = numbered.search(line)) {
      event.status.signal = parse_signal(own->back()).value_or(0);
    }
  }
  if (event.message.starts_with("KeyboardInterrupt")) event.status.signal = SIGINT;
  if (const auto index = spawned.search(event.text)) {
    event.origin.local_rank = id_from(index->at(1) + index->at(2));
    event.is_quoted = true;
  }
}

/// Under TORCH_DISTRIBUTED_DEBUG=DETAIL each rank says what it called, and then what another did.
void add_call(LogEvent& event) {
  static const Pattern call(
      R"(on ranks\. Rank ([0-9]+) is running collective: CollectiveFingerPrint\(SequenceNumber=([0-9]+),? ?OpType=([A-Z_]+)(, (TensorShape=\[[0-9, ]*\]))?)");
  if (const auto found = call.search(event.message))
    event.state = {.rank = to_integer(found->at(1)).value_or(0),
                   .waits_in = Collective{to_integer(found->at(2)).value_or(0), found->at(3), found->at(5)}};
}

void add_exception(const Passage& passage, const Strings& chain, Caught caught, LogRecord& log) {
  LogEvent& event = add_event(passage, EventKind::exception, log);
  event.chain = chain;
  event.message = trim(chain.back());
  // A server logs this and goes on answering, but its engine is gone.
  event.caught = contains(event.message, "EngineDeadError") ? Caught::no : caught;
  event.gpu_error = find_sticky_error(join(chain, "\n"));
  if (passage.is_mixed) event.text = event.message + "\n";
  add_child(event);
  add_call(event);
}

/// Python prints no heading for a script that it cannot parse.
bool is_of_compiler(std::string_view error) {
  return error.starts_with("SyntaxError") || error.starts_with("IndentationError");
}

/// A rank that has raised may then wait in vain for the others, as at a barrier in `finally`. It prints its
/// first error only after that.
bool ends_in_clean_up(const std::string& text, const Strings& chain) {
  static const Pattern error("^[A-Za-z_.]*Error: ");
  if (chain.size() != 2 || !contains(text, while_handling) || !error.found_in(chain.front())) return false;
  const Symptom last = symptom_in(chain.back(), {});
  return symptom_in(chain.front(), {}) == Symptom::own &&
         contains(text.substr(text.find(while_handling)), "/torch/distributed/") &&
         !contains(text.substr(0, text.find(while_handling)), "/torch/distributed/") &&
         (last == Symptom::timeout || last == Symptom::lost_peer);
}

void add_chain(Passage passage, const Strings& chain, Caught caught, LogRecord& log) {
  if (passage.is_mixed) {
    for (const auto& line : chain) add_exception(passage, {line}, caught, log);
  } else if (ends_in_clean_up(passage.text, chain)) {
    passage.text.resize(passage.text.find(while_handling));
    add_exception(passage, {chain.front()}, caught, log);
    log.events.back().is_quoted = true;
  } else {
    add_exception(passage, chain, caught, log);
  }
}

void read_lone_exception(const Passage& passage, LogRecord& log) {
  const std::string line = first_line(passage);
  const bool is_of_pytest = line.starts_with("E ");
  add_exception(passage, {std::string(trim(line.substr(is_of_pytest ? 1 : 0)))},
                is_of_pytest ? Caught::unlikely : how_caught(passage, false), log);
}

void note_unread(const Passage& /*passage*/, LogRecord& log) {
  log.has_unread_traceback = true;
}

Fit fit_fatal_error(Passage& /*passage*/, std::string_view line) {
  if (line.starts_with("Extension modules: ")) return Fit::end;
  for (const std::string_view start :
       {"  File \"", "  <", "  ...", "  Garbage-collecting", "Thread 0x", "Current thread", "Stack (most"}) {
    if (line.starts_with(start)) return Fit::own;
  }
  return Fit::stray;
}

void read_fatal_error(const Passage& passage, LogRecord& log) {
  // faulthandler writes a few bytes at a time, so those of two processes are mixed within lines.
  static const Pattern mixed(
      R"(File ".*File "|line [0-9]*, line|^Current thread 0x(.|\n)*^Current thread 0x|^  File "[^"]*$)");
  const std::string line = first_line(passage);
  const int signal = signal_described(std::string_view(line).substr(line.find(": ") + 2));
  LogEvent& event = add_event(passage, EventKind::crash, log);
  event.status.signal = signal == 0 ? SIGABRT : signal;
  event.is_mixed = mixed.found_in(passage.text) || line.rfind("Fatal Python") != 0;
  if (signal == 0 && !event.is_mixed) event.message = line;
}

void read_workers_signal(const Passage& passage, LogRecord& log) {
  LogEvent& event = add_event(passage, EventKind::crash, log);
  event.message = first_line(passage);
  event.status.signal = contains(event.message, "segmentation") ? SIGSEGV : SIGFPE;
  if (contains(event.message, "bus error")) event.status.signal = SIGBUS;
}

}  // namespace

void read_traceback(const Passage& passage, LogRecord& log) {
  Passage whole = passage;
  const bool has_heading = passage.text.starts_with(traceback_heading);
  whole.text = has_heading ? "" : std::string(traceback_heading) + "\n";
  Strings chain;
  int lacking = has_heading ? 0 : 1;
  bool is_first_frame = false;
  // A pool raises its worker's exception again, and it is the worker's frames that say where.
  static const Pattern remote(R"(RemoteTraceback: *\r?\n.*"""\r?\n\z)");
  const bool is_of_worker = remote.found_in(passage.before);
  bool is_from_outermost = is_of_worker && contains(passage.text, ", in <module>\n");
  for (const auto& line : split(passage.text, "\n")) {
    if (is_of_worker && is_link(line)) break;
    const bool is_heading = line.ends_with(traceback_heading);
    is_from_outermost = is_from_outermost || (is_first_frame && is_outermost_frame(line));
    is_first_frame = is_heading;
    if (is_heading) {
      ++lacking;
    } else if (lacking > 0 && !line.starts_with(' ')) {
      --lacking;
      chain.push_back(line);
    }
    whole.text.append(is_heading ? traceback_heading : line).push_back('\n');
  }
  log.has_unread_traceback = log.has_unread_traceback || (has_heading && chain.empty());
  const Caught caught =
      how_caught(passage, is_from_outermost || (!chain.empty() && is_of_compiler(chain.back())));
  if (!chain.empty()) add_chain(std::move(whole), chain, caught, log);
}

std::vector<Form> python_forms() {
  const std::string heading(traceback_heading);
  return {
      {.words = {heading},
       .start = Pattern(R"(^Traceback \(most recent call last\):$)"),
       .read = read_traceback,
       .fit = fit_traceback,
       .most_strays = 20,
       .starts_at_word = true,
       .keeps_its_end = true},
      {.words = {heading}, .start = Pattern(R"(call last\):.*File )"), .read = note_unread},
      // The rest of a traceback that was pasted without its start.
      {.words = {"File \""},
       .start = Pattern(R"re(^  File ".*", line [0-9]+(, in |$))re"),
       .read = read_traceback,
       .fit = fit_traceback,
       .is_fragment = true,
       .keeps_its_end = true},
      {.words = {"Error: "},
       .start = Pattern("^(E   "
                        "+[A-Za-z_.]+|[a-z_][A-Za-z_.]*\\.[A-Za-z]*|Runtime|Value|Key|Type|Index|Assertion|"
                        "Memory|OutOfMemory|OS|Import|"
                        "ModuleNotFound|FileNotFound|Attribute)Error: "),
       .read = read_lone_exception,
       .is_fragment = true},
      {.words = {"Fatal Python error: "},
       .start = Pattern("^Fatal Python error: "),
       .read = read_fatal_error,
       .fit = fit_fatal_error,
       .starts_at_word = true},
      {.words = {"ERROR: Unexpected "},
       .start = Pattern("^ERROR: Unexpected (bus error|segmentation fault|floating-point exception) "
                        "encountered in worker"),
       .read = read_workers_signal,
       .starts_at_word = true},
  };
}

}  // namespace crashrate::logs
