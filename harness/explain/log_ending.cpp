#include "explain/log_ending.h"

#include <csignal>

#include "base/pattern.h"
#include "base/signals.h"
#include "explain/ending.h"
#include "explain/first_failure.h"
#include "explain/log_ranks.h"
#include "explain/output.h"

namespace crashrate {
namespace {

using Events = std::vector<const LogEvent*>;

constexpr std::size_t note_width = 160;

std::string quote(const LogEvent& event) {
  const std::string line =
      event.message.empty() ? event.text.substr(0, event.text.find('\n')) : event.message;
  return fmt::format("\"{}\"{}", whole_words(trim(line), note_width),
                     event.origin.rank ? fmt::format(" (rank {})", *event.origin.rank) : "");
}

Outcome outcome_of(const Failure& failure) {
  if (failure.event->gpu_error) return Outcome::gpu_fault;
  if (is_crash_signal(failure.signal) || failure.event->kind == EventKind::crash) return Outcome::crashed;
  return failure.signal == 0 ? Outcome::failed : Outcome::killed;
}

/// Several handlers, a debugger and the launcher may each tell a part of one failure. The first comes first.
Events accounts_of(const LogRecord& log, const SortedFailures& sorted) {
  // More than the lines of a handler or a debugger that are no part of its report.
  constexpr std::int64_t nearby_lines = 40;
  constexpr std::size_t most_accounts = 16;
  const auto& [first, symptom, signal] = *sorted.first;
  Events accounts{first};
  for (const auto& event : log.events) {
    const bool is_other_rank =
        !sorted.ranks.empty() && event.origin.rank && event.origin.rank != sorted.ranks.front();
    if (&event == first || is_other_rank || accounts.size() == most_accounts) continue;
    const bool is_near =
        event.file == first->file && std::abs(event.progress - first->progress) <= nearby_lines;
    const bool is_of_gpu = event.kind == EventKind::kernel_report || event.gpu_error;
    const bool is_of_signal = event.status.signal == signal && signal != 0 && event.kind != EventKind::exit &&
                              (event.is_from_kernel ? event.origin.pid == first->origin.pid : is_near);
    const bool is_last_words =
        event.kind == EventKind::last_words && signal == SIGABRT && is_near && event.order < first->order;
    const bool is_account =
        first->gpu_error ? is_of_gpu && !event.is_from_kernel : is_of_signal || is_last_words;
    if (is_account && may_be_same_process(event, *first)) accounts.push_back(&event);
  }
  return accounts;
}

/// UCX has the lines of source, and Open MPI the libraries, of the same frames.
void merge_frames(std::vector<Frame>& known, std::vector<Frame> more) {
  const auto has_module = [](const Frame& frame) {
    return !frame.path.empty() && frame.path != reported_path;
  };
  if (known.empty()) std::swap(known, more);
  if (known.size() != more.size() || std::ranges::any_of(known, has_module)) return;
  for (std::size_t at = 0; at < known.size(); ++at) {
    // Without debug information, UCX gives the nearest exported name, however far that is.
    if (more[at].function.empty() && known[at].source.line > 0) more[at].function = known[at].function;
    more[at].source = known[at].source;
  }
  known = std::move(more);
}

void add_crash_reports(const Events& accounts, Ending& ending) {
  std::vector<Frame> frames;
  for (const auto* event : accounts) {
    if (!ending.address) ending.address = event->address;
    if (ending.message.empty()) ending.message = event->message;
    if (event->kind != EventKind::crash || event->is_mixed) continue;
    if (auto python = python_stack_in(*event);
        !python.empty() && (ending.printed_python.empty() || ending.is_secondhand)) {
      ending.printed_python = std::move(python);
      ending.is_secondhand = false;
    }
    if (const auto report = find_signal_report({event->text})) {
      ending.stack_overflow = report->stack_overflow;
      merge_frames(frames, report->frames);
    } else if (const auto error = find_sanitizer_report({event->text})) {
      ending.sanitizer = error->error;
      merge_frames(frames, error->frames);
    } else {
      merge_frames(frames, native_stack_in(event->text));
    }
  }
  add_printed_stack(frames, ending);
}

void add_gpu_reports(const Events& accounts, Ending& ending) {
  std::string text;
  for (const auto* event : accounts) {
    text += event->text;
    if (event->kind != EventKind::exception || !ending.exception.empty()) continue;
    ending.printed_python = python_stack_in(*event);
    ending.exception = event->message.substr(0, event->message.find(':'));
  }
  add_gpu_error(*accounts.front()->gpu_error, text, ending);
}

Shortage shortage_in(const LogRecord& log, const Failure& first) {
  static const Pattern killed("ray\\.exceptions\\.OutOfMemoryError|node running low on memory");
  static const Pattern gpu(
      "(CUDA|HIP)( error:)? out of memory|(?i:cuda failure.*out of "
      "memory)|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|"
      "cupy\\..*OutOfMemoryError|RESOURCE_EXHAUSTED: Out of memory|OOM when allocating.*GPU");
  static const Pattern host(
      "^[A-Za-z_.]*(\\b|_Array)MemoryError|DefaultCPUAllocator: (can't allocate|not enough)|what\\(\\): "
      "+std::bad_alloc$");
  const LogEvent& event = *first.event;
  if (killed.found_in(event.message)) return Shortage::host_kill;
  // NCCL gives the reason on a later line.
  if (gpu.found_in(contains(event.message, "NCCL") ? event.text : event.message)) return Shortage::gpu;
  if (host.found_in(event.message)) return Shortage::host;
  const bool may_be_kill =
      first.symptom == Symptom::own
          ? first.signal == SIGKILL || (event.kind == EventKind::exit && first.signal == 0)
          : first.symptom == Symptom::lost_peer || first.symptom == Symptom::relayed;
  const auto is_its_kill = [&](const LogEvent& kill) {
    if (kill.is_from_kernel && &kill != &event)
      return kill.kind == EventKind::memory_kill &&
             (kill.origin.pid == event.origin.pid || kill.origin.pid == event.child);
    return kill.kind == EventKind::memory_kill || kill.is_for_memory;
  };
  return may_be_kill && std::ranges::any_of(log.events, is_its_kill) ? Shortage::host_kill : Shortage::none;
}

/// The ending that a job would have with this failure alone, so that the bug is the same whatever followed.
Ending ending_of_first(const LogRecord& log, const SortedFailures& sorted, const Events& accounts) {
  const Failure& first = *sorted.first;
  const LogEvent& event = *first.event;
  Ending ending{.outcome = outcome_of(first),
                .exit_code = event.status.code,
                .signal = first.signal,
                .message = event.message};
  ending.rank_fault = sorted.rank_fault;
  ending.shortage = shortage_in(log, first);
  if (ending.shortage == Shortage::host_kill)
    std::tie(ending.outcome, ending.signal) = std::pair(Outcome::killed, SIGKILL);
  const bool is_of_odd_rank = !sorted.ranks.empty() && event.origin.rank == sorted.ranks.front();
  ending.is_secondhand = first.symptom == Symptom::own
                             ? event.kind == EventKind::exception && first.signal != 0
                             : !is_of_odd_rank;
  if (sorted.ranks.empty() || first.symptom == Symptom::own || is_of_odd_rank)
    ending.printed_python = python_stack_in(event);
  if (event.kind == EventKind::exception) {
    ending.exception = event.message.substr(0, event.message.find(':'));
    ending.exit_code = 1;
  } else if (event.kind == EventKind::crash) {
    ending.exception = exception_in({event.text});
  }
  if (event.gpu_error) {
    add_gpu_reports(accounts, ending);
  } else if (first.symptom == Symptom::own) {
    add_crash_reports(accounts, ending);
  }
  for (auto& process : ending.processes) {
    process.pid = static_cast<int>(event.origin.pid.value_or(0));
    if (!sorted.ranks.empty()) process.rank = sorted.ranks.front();
  }
  identify(ending);
  return ending;
}

/// A trial's outcome is the worst of any of its processes, and so is a log's.
void add_later_failures(const SortedFailures& sorted, LogAnswer& answer) {
  Ending& ending = answer.ending;
  const Failure* worst = nullptr;
  ending.exit_code.reset();
  for (const auto& failure : sorted.all) {
    if (failure.event->kind == EventKind::exit && failure.event->status.code)
      ending.exit_code = failure.event->status.code;
    if (failure.symptom != Symptom::stopped &&
        outcome_of(failure) < (worst == nullptr ? ending.outcome : outcome_of(*worst)))
      worst = &failure;
  }
  if (worst == nullptr) return;
  ending.outcome = outcome_of(*worst);
  ending.signal = worst->signal;
  if (worst->event->gpu_error) ending.cuda_error = worst->event->gpu_error->name;
  const std::string crash = worst->signal == 0 ? "crash" : signal_name(worst->signal);
  if (!ending.rank_fault && sorted.first->symptom == Symptom::own)
    add_to(answer.notes, "The {} is not the first failure, which is what the rest of this answer describes.",
           worst->event->gpu_error ? ending.cuda_error : crash);
}

/// Linux logs the faults of every program, so its lines count only where they are all that there is.
std::optional<Failure> failure_in_kernel_log(const LogRecord& log) {
  constexpr std::int64_t typed_commands = 2;
  const auto is_of_kernel = [](const LogFile& file) {
    return file.progress <= (file.kernel_lines * 11 / 10) + typed_commands;
  };
  const auto last = std::find_if(log.events.rbegin(), log.events.rend(), [](const LogEvent& event) {
    return event.is_from_kernel && (event.gpu_error || event.status.signal != 0);
  });
  if (last == log.events.rend() || !std::ranges::all_of(log.files, is_of_kernel) ||
      good_end_of(log) != nullptr)
    return {};
  return Failure{&*last, Symptom::own, last->status.signal};
}

void add_kernel_note(const LogRecord& log, const Events& accounts, LogAnswer& answer) {
  const LogEvent* last = nullptr;
  std::int64_t count = 0;
  for (const auto& event : log.events) {
    if (!event.is_from_kernel) continue;
    ++count;
    if (last == nullptr || event.kind == EventKind::gpu_error || last->kind != EventKind::gpu_error)
      last = &event;
  }
  if (!accounts.empty() && accounts.front()->is_from_kernel) {
    add_to(answer.notes, "This is the last of {} in the kernel's log, which does not say what job it was of.",
           counted(count, "fault"));
  } else if (last != nullptr && !contains(accounts, last)) {
    add_to(answer.notes, "The kernel's log has {}, which may be of other programs, such as {}.",
           counted(count, "fault"), quote(*last));
  }
}

Strings notes_on_failure(const LogRecord& log, const SortedFailures& sorted, const Ending& ending) {
  Strings notes;
  const auto& [event, symptom, signal] = *sorted.first;
  const bool has_cause = ending.rank_fault || ending.shortage != Shortage::none;
  if (symptom == Symptom::timeout && !has_cause)
    notes.emplace_back(
        "A process that times out is usually waiting for another, and this log does not show which, or why.");
  if (symptom == Symptom::relayed && !has_cause)
    notes.emplace_back(
        "The log says that a process failed, but not why. That process may have a log of its own.");
  if (symptom == Symptom::lost_peer && !has_cause)
    notes.emplace_back(
        "This error usually follows from a failure elsewhere, which is not in this log. If the job has other "
        "logs, give them too.");
  if (sorted.rank_fault && sorted.rank_fault->mistake == RankMistake::silent)
    notes.emplace_back(
        "That rank is named only for its silence, which holds if these are the logs of all the job's nodes.");
  if (event->kind == EventKind::cancel)
    notes.emplace_back(
        "The job was ended from outside. The log does not show whether it was stuck or still at work.");
  if (signal == SIGKILL && !has_cause)
    notes.emplace_back(
        "The log does not say who sent SIGKILL. If it was for lack of memory, dmesg on that machine says "
        "so.");
  if (event->caught == Caught::maybe && !event->gpu_error)
    notes.emplace_back(
        "The program may have caught this exception. It is only the last error before the end.");
  std::int64_t lines_after = -event->progress;
  for (std::size_t file = 0; file < log.files.size(); ++file)
    lines_after += file == event->file || !log.has_ranks ? log.files[file].progress : 0;
  if (constexpr std::int64_t many = 30;
      event->caught == Caught::unlikely && !event->gpu_error && lines_after > many)
    add_to(notes,
           "Up to {} ordinary lines follow this error. They may be output that was held back, or the program "
           "may have "
           "caught it and gone on.",
           lines_after);
  if (event->is_mixed)
    notes.emplace_back("The stacks of several processes are mixed in the log, so none is shown.");
  return notes;
}

std::set<std::int64_t> victims_in(const SortedFailures& sorted) {
  std::set<std::int64_t> victims;
  for (const auto& [event, symptom, signal] : sorted.all) {
    if (symptom > Symptom::own && symptom <= Symptom::lost_peer && event->origin.rank)
      victims.insert(*event->origin.rank);
  }
  return victims;
}

Strings notes_on_other_processes(const SortedFailures& sorted) {
  Strings notes;
  const auto& [event, symptom, signal] = *sorted.first;
  if (sorted.ranks.empty() && symptom == Symptom::own && !event->origin.rank && event->origin.local_rank)
    add_to(notes, "It was process {} on its node. The log does not give its rank in the job.",
           *event->origin.local_rank);
  if (sorted.ranks.empty() && event->kind == EventKind::exit && event->origin.rank)
    add_to(notes,
           "The launcher names rank {}, but a rank can also exit in this way because another has failed.",
           *event->origin.rank);
  if (sorted.rival != nullptr)
    add_to(notes, "The log does not show which of two failures came first: {} or {}.", quote(*event),
           quote(*sorted.rival));
  if (sorted.later != nullptr)
    add_to(notes, "This came later, and may be a consequence: {}.", quote(*sorted.later));
  std::set<std::int64_t> victims = victims_in(sorted);
  for (const auto rank : sorted.ranks) victims.erase(rank);
  if (symptom == Symptom::own && !victims.empty())
    add_to(notes, "The timeouts or broken connections of {} are taken for consequences.",
           ranks_text({victims.begin(), victims.end()}));
  return notes;
}

Strings notes_on_open_end(const LogRecord& log) {
  static const Pattern error(
      R"((?i)\b(error|errno|fatal|exception|failed|failure|timeout|abort(ed)?|fault)\b|^ *(#[0-9]+ |File "))");
  Strings notes{
      "No failure of a known form is in the log, but it does not show how the job ended, or that it has."};
  for (const auto& file : log.files) {
    const Strings lines = split(file.tail, "\r\n");
    if (file.bytes == 0) add_to(notes, "{} is empty.", file.name);
    if (lines.empty() || !error.found_in(lines.back())) continue;
    add_to(notes, "The last line of {} may be an error: \"{}\".", file.name,
           whole_words(lines.back(), note_width));
    break;
  }
  return notes;
}

Output excerpt_of(const LogRecord& log, const Events& accounts) {
  constexpr std::size_t most_bytes = 32 << 10;
  if (log.files.empty()) return {};
  const LogFile& file = accounts.empty() ? log.files.back() : log.files[accounts.front()->file];
  std::string head = accounts.empty() ? "" : accounts.front()->before;
  for (const auto* event : accounts) head += event->text;
  if (head.size() > most_bytes) head.resize(head.rfind('\n', most_bytes) + 1);
  // The whole of a short log is better than parts of it.
  if (std::ssize(file.tail) == file.bytes) return {file.tail};
  return {head, std::max<std::int64_t>(file.bytes - std::ssize(head) - std::ssize(file.tail), 1), file.tail};
}

}  // namespace

LogAnswer explain_log(const LogRecord& log) {
  SortedFailures sorted = sort_failures(log);
  if (!sorted.first) sorted.first = failure_in_kernel_log(log);
  const Events accounts = sorted.first ? accounts_of(log, sorted) : Events{};
  LogAnswer answer{.excerpt = excerpt_of(log, accounts)};
  if (sorted.first) {
    answer.ending = ending_of_first(log, sorted, accounts);
    answer.notes = concat({notes_on_failure(log, sorted, answer.ending), notes_on_other_processes(sorted)});
    add_later_failures(sorted, answer);
    answer.symptom = sorted.first->symptom;
    answer.has_exception = sorted.first->event->kind == EventKind::exception;
    answer.has_rival = sorted.rival != nullptr;
    answer.origin = sorted.first->event->origin;
    answer.has_timeout = std::ranges::any_of(sorted.all, [](const Failure& one) {
      return one.symptom == Symptom::timeout || one.symptom == Symptom::mismatch;
    });
    answer.victims = victims_in(sorted);
  } else if (good_end_of(log) != nullptr) {
    answer.ending.exit_code = 0;
  } else {
    answer.notes = notes_on_open_end(log);
  }
  answer.ending.observed = Observed::log;
  if (log.has_ranks) answer.ending.ranks = sorted.ranks;

  add_kernel_note(log, accounts, answer);
  if (sorted.survived != nullptr)
    add_to(answer.notes, "The job seems to have gone on after this error, so it was set aside: {}.",
           quote(*sorted.survived));
  if (log.is_partial)
    answer.notes.emplace_back(
        "The log has too many reports to keep. Of those that are alike, only the first and the last were "
        "read.");
  if (log.is_folded && sorted.first)
    answer.notes.emplace_back(
        "Ray left out lines that were like others, which can hide ranks. RAY_DEDUP_LOGS=0 keeps them.");
  if (log.has_unread_traceback)
    answer.notes.emplace_back(
        "The log has a traceback that could not be read, because it is cut short or is not printed line by "
        "line.");
  return answer;
}

}  // namespace crashrate
