#include "supervise/classify.h"

#include <csignal>

#include "model/pattern.h"
#include "model/signals.h"
#include "model/signature.h"

namespace crashrate {
namespace {

constexpr int skip_exit_code = 77;
constexpr std::size_t message_width = 300;

Words last_lines(const Output& output) {
  constexpr std::size_t searched = 16384;
  const std::string end = output.omitted == 0 ? output.head + output.tail : output.tail;
  return split(trim(std::string_view(end).substr(end.size() - std::min(end.size(), searched))), "\r\n");
}

std::string last_match(const Words& lines, const Pattern& pattern) {
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    if (pattern.found_in(*line)) return *line;
  }
  return "";
}

/// What the C and C++ runtimes say as they abort. Any other last line is unrelated to a crash.
std::string abort_message(const Output& output) {
  static const Pattern last_words(
      R"(^ *what\(\): |terminate called|pure virtual method|Assertion .* failed|Check failed|^\*\*\* .* \*\*\*|)"
      R"(^(free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\)|^double free|^corrupted |^malloc|)"
      R"(^Fatal (glibc|Python) error: [^SA]|^OMP: Error|^LLVM ERROR|^FATAL: |ERROR: [A-Za-z]+Sanitizer)");
  return last_match(last_lines(output), last_words);
}

/// Frameworks follow an exception with advice, so the last line is only the fallback.
std::string failure_message(const Output& output) {
  static const Pattern exception(R"(^[A-Za-z_.]*(Error|Exception)(:|$)|^(error|skipped): )");
  const Words lines = last_lines(output);
  const std::string found = last_match(lines, exception);
  return found.empty() && !lines.empty() ? lines.back() : found;
}

/// Shells and `docker run` report a signal as 128 plus its number.
void read_signal(const os::Exit& exit, Ending& ending) {
  const int reported = exit.code.value_or(0) - 128;
  if (exit.signal != 0) {
    ending.signal = exit.signal;
    ending.observed = Observed::signal;
  } else if (is_crash_signal(reported) || reported == SIGKILL || reported == SIGTERM) {
    ending.signal = reported;
    ending.observed = Observed::exit_code;
  }
}

Outcome outcome_of(const Sighting& sighting, const Captured& captured, int signal) {
  if (sighting.exit.code == skip_exit_code) return Outcome::not_run;
  if (sighting.exit.code != 0 && captured.sticky_error) return Outcome::gpu_fault;
  if (is_crash_signal(signal)) return Outcome::crashed;
  if (sighting.timed_out) return Outcome::hung;
  if (signal != 0) return Outcome::killed;
  return sighting.exit.code == 0 ? Outcome::passed : Outcome::failed;
}

Ending judge(const Sighting& sighting, const Captured& captured, const Launch& launch) {
  if (sighting.start_failure) return {.outcome = Outcome::not_run, .message = *sighting.start_failure};

  Ending ending{.exit_code = sighting.exit.code};
  read_signal(sighting.exit, ending);
  ending.outcome = outcome_of(sighting, captured, ending.signal);

  const bool reached = launch.reached.empty() || std::ranges::count(captured.texts_seen, launch.reached) > 0;
  if (!reached && !is_fault(ending.outcome) && ending.outcome != Outcome::not_run) {
    const std::string cause = failure_message(captured.output);
    ending.outcome = Outcome::not_run;
    ending.message =
        fmt::format("it never printed \"{}\"{}{}", launch.reached, cause.empty() ? "" : ": ", cause);
  } else if (ending.outcome == Outcome::gpu_fault && captured.sticky_error) {
    ending.cuda_error = captured.sticky_error->name;
    ending.message = captured.sticky_error->line;
  } else if (ending.outcome == Outcome::failed || ending.outcome == Outcome::not_run) {
    ending.message = failure_message(captured.output);
  } else if (ending.signal == SIGABRT) {
    ending.message = abort_message(captured.output);
  }
  return ending;
}

}  // namespace

Ending classify(const Sighting& sighting, const Captured& captured, const Launch& launch) {
  Ending ending = judge(sighting, captured, launch);
  ending.message = one_line(ending.message, message_width);
  ending.signature = signature_of(ending);
  return ending;
}

}  // namespace crashrate
