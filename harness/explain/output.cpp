#include "explain/output.h"

#include <fmt/ranges.h>

#include <boost/core/demangle.hpp>
#include <csignal>
#include <span>

#include "base/signals.h"
#include "explain/frames.h"

namespace crashrate {
namespace {

/// From a match whose first two groups are a file and a line.
SourceLine source_line(const Strings& match) {
  return {match.at(1), static_cast<int>(to_integer(match.at(2)).value_or(0))};
}

Strings last_lines(const Output& output) {
  constexpr std::size_t searched = 16384;
  const std::string end = output.omitted == 0 ? output.head + output.tail : output.tail;
  return split(trim(std::string_view(end).substr(end.size() - std::min(end.size(), searched))), "\r\n");
}

std::string last_match(const Strings& lines, const Pattern& pattern) {
  const auto found =
      std::find_if(lines.rbegin(), lines.rend(), [&](const auto& line) { return pattern.found_in(line); });
  return found == lines.rend() ? "" : *found;
}

/// An exception of any name ends Python's traceback, after its indented lines.
std::string end_of_traceback(const Strings& lines) {
  const auto traceback = std::find(lines.rbegin(), lines.rend(), traceback_heading);
  const auto raised =
      std::find_if(traceback.base(), lines.end(), [](const auto& line) { return !line.starts_with(' '); });
  return traceback != lines.rend() && raised != lines.end() ? *raised : "";
}

/// Rust puts the place of a panic on one line, and since 1.73 its message on the next.
std::string last_panic(const Strings& lines) {
  static const Pattern panic("^thread '.*panicked at ");
  const auto found =
      std::find_if(lines.rbegin(), lines.rend(), [](const auto& line) { return panic.found_in(line); });
  if (found == lines.rend()) return "";
  // A panic that cannot unwind is followed by a second, which says only that.
  const auto next = found == lines.rbegin() ? "" : *std::prev(found);
  if (contains(next, "cannot unwind")) return last_panic({lines.begin(), std::prev(found.base())});
  return found->substr(found->find("panicked at ")) + (found->ends_with(':') ? " " + next : "");
}

/// The first words, without anything in quotes, any path's folders, or any word with a digit.
std::string without_particulars(const std::string& message) {
  static const Pattern particular(R"re("[^"]*"|(^|[ (=[])'[^']*'|[^ :]*/|(0x)?[0-9a-f]*[0-9][0-9a-f]*)re");
  Strings words = split(particular.replace(message, " "), " ,.:;=-()[]");
  words.resize(std::min<std::size_t>(words.size(), 12));
  return join(words, " ");
}

std::vector<Frame> sanitizer_frames(std::span<const std::string> lines) {
  static const Pattern frame(R"(^ +#[0-9]+ (0x[0-9a-f]+ +)?(in )?(.*)$)");
  static const Pattern module(R"( ?\(([^()]*)\+0x([0-9a-f]+)\)( \(BuildId.*)?$)");
  static const Pattern source(R"( (/[^:]*|[^ :]+):([0-9]+)(:[0-9]+)?$)");
  std::vector<Frame> frames;
  for (const auto& line : lines) {
    const auto found = frame.search(line);
    if (!found && !frames.empty()) break;
    if (!found) continue;
    // With a line number, the report does not say which file the code is in.
    Frame& next = frames.emplace_back(Frame{.path = std::string(reported_path), .function = found->back()});
    if (const auto place = module.search(next.function)) {
      next = {place->at(1), static_cast<std::uint64_t>(to_integer(place->at(2), 16).value_or(0)),
              next.function.substr(0, next.function.size() - place->front().size())};
    }
    if (const auto place = source.search(next.function)) {
      next.source = source_line(*place);
      next.function.resize(next.function.size() - place->front().size());
    }
  }
  return frames;
}

std::vector<Frame> go_frames(std::span<const std::string> lines) {
  static const Pattern call(R"(^([^[:space:]]+)\(.*\)$)");
  static const Pattern source(R"(^[[:space:]]+([^[:space:]][^:]*):([0-9]+))");
  std::vector<Frame> frames;
  auto line =
      std::ranges::find_if(lines, [](const std::string& one) { return one.starts_with("goroutine "); });
  for (line += line == lines.end() ? 0 : 1; lines.end() - line >= 2 && call.found_in(*line); line += 2)
    frames.push_back({.path = std::string(reported_path),
                      .function = call.extract(*line),
                      .source = source_line(source.search(line[1]).value_or(Strings(3)))});
  return frames;
}

/// The fault may be in a device function, and then the last of its callers is the kernel.
std::optional<std::string> outermost_device_frame(std::span<const std::string> lines) {
  static const Pattern device_frame(R"(^=+ +Device Frame: ?(.*)$)");
  std::optional<std::string> outermost;
  for (const auto& line : lines) {
    if (contains(line, "host backtrace")) break;
    if (const auto caller = device_frame.search(line)) outermost = caller->back();
  }
  return outermost;
}

/// The driver's progress on each multiprocessor comes in between. The last frame of its stack is the kernel.
Diagnosis dumped_kernel(const std::string& error, std::span<const std::string> lines) {
  static const Pattern frame(R"(coredump:[[:space:]]+#[0-9]+[[:space:]]+0x[0-9a-f]+[[:space:]]+(\S+))");
  Diagnosis diagnosis{.error = error, .report = lines.front()};
  for (const auto& line : lines) {
    const std::string symbol = frame.extract(line);
    if (symbol.empty() && !diagnosis.kernel.empty()) break;
    if (symbol.empty()) continue;
    diagnosis.kernel = symbol.starts_with("_Z") ? boost::core::demangle(symbol.c_str()) : symbol;
    diagnosis.report += "\n" + line;
  }
  return diagnosis;
}

}  // namespace

std::string abort_message(const Output& output) {
  // Python's faulthandler adds "Fatal Python error: Aborted" after the real cause.
  static const Pattern last_words(
      R"(^ *what\(\): |terminate called|pure virtual method|Assertion .* failed|Check failed|^\*\*\* .* \*\*\*|)"
      R"(^(free|realloc|munmap_chunk)\(\)|^double free|^corrupted |^malloc|)"
      R"(^Fatal (glibc|Python) error: [^A]|^OMP: Error|^LLVM ERROR|^FATAL: |ERROR: [A-Za-z]+Sanitizer)");
  const Strings lines = last_lines(output);
  const std::string found = last_match(lines, last_words);
  return found.empty() ? last_panic(lines) : found;
}

std::string failure_message(const Output& output) {
  static const Pattern error(
      R"(^(E +)?[A-Za-z_][A-Za-z0-9_.]*(Error|Exception|Interrupt)(:|$)|^(error|skipped|panic|fatal error): |^SUMMARY: [A-Za-z]+Sanitizer)");
  const Strings lines = last_lines(output);
  for (const auto& found : {end_of_traceback(lines), last_match(lines, error), last_panic(lines)}) {
    if (!found.empty()) return found;
  }
  return lines.empty() ? "" : lines.back();
}

bool is_outermost_frame(std::string_view line) {
  static const Pattern outermost(R"(^ +File .*, in (<module>|_run_module_as_main|_bootstrap)$)");
  return outermost.found_in(line);
}

std::string exception_in(const Output& output) {
  static const Pattern python("^([A-Za-z_][A-Za-z0-9_.<>]*)(?::|$)");
  // A rank's traceback has a prefix on each line, and pytest prints one in its own ways.
  static const Pattern elsewhere(
      R"(^(?:E +|\[rank[0-9]+\]: |[^ ]+\.py:[0-9]+: )([A-Za-z_][A-Za-z0-9_.]*(?:Error|Exception))(?::|$))");
  static const Pattern cpp("^terminate called after throwing an instance of '(.*)'$");
  const Strings lines = last_lines(output);
  if (std::string name = cpp.extract(last_match(lines, cpp)); !name.empty()) return name;
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    if (std::string name = elsewhere.extract(*line); !name.empty()) return name;
    if (*line == traceback_heading && line != lines.rbegin()) {
      const bool is_uncaught =
          is_outermost_frame(*std::prev(line)) || contains(*std::prev(line), "/_pytest/");
      return is_uncaught ? python.extract(end_of_traceback(lines)) : "";
    }
  }
  return "";
}

std::string last_words_in(const std::string& burst) {
  constexpr std::size_t most_lines = 8;
  Strings lines = split(burst.substr(0, burst.find("Fatal Python error: Aborted")), "\r\n");
  std::erase_if(lines, [](const std::string& line) { return trim(line).empty(); });
  return excerpt(lines, lines.size() - std::min(lines.size(), most_lines), most_lines);
}

std::string gist_of(const Ending& ending) {
  static const Pattern assertion("Assertion .* failed|Check failed: [^(]*");
  static const Pattern error(R"(^(E +)?[A-Za-z_][A-Za-z0-9_.]*(: |$)|^panicked at |[Ee]rror|[Ff]atal)");
  std::string asserted = assertion.search(ending.message).value_or(Strings{""}).front();
  if (ending.outcome == Outcome::gpu_fault)
    return std::string(
        trim((contains(ending.kernel, ".py:") ? "" : plain_name(ending.kernel)) + "\n" + asserted));
  if (!ending.sanitizer.empty()) return ending.sanitizer;
  if (!asserted.empty()) return asserted;
  // The last line of a program that fails may be any of its output.
  if (ending.outcome == Outcome::failed)
    return ending.is_secondhand || error.found_in(ending.message) ? without_particulars(ending.message) : "";
  if (ending.outcome != Outcome::crashed) return "";

  // An abort by the allocator and one by the program can have the same frames.
  static const Pattern by_allocator(
      R"(^(free|malloc|realloc|munmap_chunk)[a-z_]*\(\): |^double free|^corrupted )");
  if (by_allocator.found_in(ending.message)) return "allocator";
  static const Pattern says_more("^panicked at |^Fatal Python error|^LLVM ERROR|^OMP: |^[JjC] ");
  const Thread* culprit = culprit_of(ending);
  const auto own = culprit == nullptr ? std::vector<Frame>{} : own_frames(culprit->frames);
  const bool is_named = !own.empty() && !own.front().function.empty();
  return says_more.found_in(ending.message) || (!is_named && ending.message.starts_with("what()"))
             ? without_particulars(ending.message)
             : "";
}

std::optional<SignalReport> find_signal_report(const Output& output) {
  static const Pattern sanitizer(
      "^(==[0-9]+==)?ERROR: [A-Za-z]+Sanitizer: (SEGV|BUS|FPE|ILL|stack-overflow) on (unknown )?address "
      "(0x([0-9a-f]+))?");
  static const Pattern go(
      R"(^\[signal (SIG(SEGV|BUS|FPE|ILL)):.* addr=0x([0-9a-f]+) pc=|^(SIG(SEGV|BUS|FPE|ILL)): [a-z -]+$)");
  static const Pattern java(R"(^#  (SIG(SEGV|BUS|FPE|ILL)) \(0x[0-9a-f]+\) at pc=)");
  const auto address = [](const std::string& hex) {
    return std::optional<std::uint64_t>(to_integer(hex, 16));
  };
  const std::string text = joined(output);
  if (!contains(text, "Sanitizer") && !contains(text, "SIG")) return std::nullopt;
  const Strings lines = split(text, "\r\n");
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    const std::span rest(line + 1, lines.end());
    if (const auto found = sanitizer.search(*line)) {
      return SignalReport{parse_signal(found->at(2)).value_or(SIGSEGV), address(found->at(5)),
                          found->at(2) == "stack-overflow", "", sanitizer_frames(rest)};
    }
    if (const auto found = go.search(*line);
        found && (found->at(4).empty() || (!rest.empty() && rest.front().starts_with("PC="))))
      return SignalReport{parse_signal(found->at(1) + found->at(4)).value(), address(found->at(3)), false, "",
                          go_frames(rest)};
    if (const auto found = java.search(*line)) {
      // "J 12 c2 App.run()V (9 bytes) @ 0x7f", or "V  [libjvm.so+0xed2f94]  Unsafe_PutLong+0x124".
      const auto heading = std::ranges::find(rest, "# Problematic frame:");
      return SignalReport{.signal = parse_signal(found->at(1)).value(),
                          .message = rest.end() - heading > 1 ? std::string(trim(heading[1].substr(1))) : ""};
    }
  }
  return std::nullopt;
}

std::optional<SanitizerReport> find_sanitizer_report(const Output& output) {
  static const Pattern heading(
      R"(^(?:==[0-9]+==)? ?(?:ERROR|WARNING): ([A-Za-z]+Sanitizer): (?:attempting |detected )?([a-z][A-Za-z -]*))");
  static const Pattern undefined(
      R"(^([^:]+\.(?:[cChH]|[ch](?:pp|xx)|cc|hh|cuh?|in[cl]|[it]pp|tcc)):([0-9]+):[0-9]+: runtime error: (.*))");
  const std::string text = joined(output);
  if (!contains(text, "Sanitizer") && !contains(text, "runtime error")) return std::nullopt;
  const Strings lines = split(text, "\r\n");
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    const std::span rest(line + 1, lines.end());
    if (const auto found = heading.search(*line);
        found && !found->at(2).starts_with("stack-overflow") && !found->at(2).starts_with("failed")) {
      const std::string error =
          fmt::format("{}: {}", found->at(1), trim(found->at(2).substr(0, found->at(2).find(" on "))));
      return SanitizerReport{error, error, sanitizer_frames(rest)};
    }
    // This one prints a stack only if it is asked to.
    if (const auto found = undefined.search(*line)) {
      const Frame place{.path = std::string(reported_path),
                        .function = fs::path(found->at(1)).filename().string(),
                        .source = source_line(*found)};
      return SanitizerReport{
          "UndefinedBehaviorSanitizer: " +
              without_particulars(found->at(3).substr(0, found->at(3).find(':'))),
          *line,
          !rest.empty() && contains(rest.front(), "#0 ") ? sanitizer_frames(rest) : std::vector{place}};
    }
  }
  return std::nullopt;
}

std::string excerpt(const Strings& lines, std::size_t first, std::size_t most) {
  const auto start = lines.begin() + std::min(first, lines.size());
  return fmt::format("{}", fmt::join(start, start + std::min<std::size_t>(most, lines.end() - start), "\n"));
}

Diagnosis read_kernel_report(std::string_view text) {
  static const Pattern place(R"(^=+ +at (0x[0-9a-f]+ in (\S+:[0-9]+:)?)?(.*)$)");
  static const Pattern assertion(
      R"(^(\S+:[0-9]+|/[^:]*:[0-9]+): (.*): block: \[[0-9,]+\], thread: \[[0-9,]+\] (Assertion .*))");
  static const Pattern dumped("coredump: Detected an exception of type (CUDBG_EXCEPTION_[A-Z_]+)");
  static const Pattern offset(R"(^(.*)\+0x[0-9a-f]+( in \S+)?$)");
  const Strings lines = split(text, "\r\n");
  for (std::size_t index = 0; index < lines.size(); ++index) {
    if (const auto found = assertion.search(lines[index])) {
      // Triton has no name to give, and so its file and line are the best that there is.
      const std::string& name = found->at(2) == "unknown" ? found->at(1) : found->at(2);
      return {.kernel = name.substr(name.starts_with('/') ? name.rfind('/') + 1 : 0),
              .error = found->at(3),
              .report = lines[index]};
    }
    if (const std::string error = dumped.extract(lines[index]); !error.empty())
      return dumped_kernel(error, std::span(lines).subspan(index));
    std::string kernel = index == 0 ? "" : place.extract(lines[index]);
    if (kernel.empty()) continue;
    kernel = outermost_device_frame(std::span(lines).subspan(index)).value_or(kernel);
    const auto parts = offset.search(kernel);
    const std::string& heading = lines[index - 1];
    return {.kernel = parts ? parts->at(1) : kernel,
            .error = heading.substr(std::min(heading.find_first_not_of("= "), heading.size())),
            .report = excerpt(lines, index - 1, 20)};
  }
  return {};
}

}  // namespace crashrate
