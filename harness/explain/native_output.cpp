#include <boost/core/demangle.hpp>

#include "explain/frames.h"
#include "explain/output.h"

namespace crashrate {
namespace {

using Frames = std::vector<Frame>;

std::uint64_t from_hex(const std::string& digits) {
  return static_cast<std::uint64_t>(to_integer(digits, 16).value_or(0));
}

Frame frame_at(const std::string& function, const std::string& file, const std::string& line) {
  const auto number = static_cast<int>(to_integer(line).value_or(0));
  if (number == 0) return {.function = function};
  return {.path = std::string(reported_path), .function = function, .source = {file, number}};
}

/// "#3  0x7f1d in name (arguments) at file:7", or "... from library".
Frame debugger_frame(const std::string& line) {
  static const Pattern start(R"(^#[0-9]+ +(0x([0-9a-f]+) in )?)");
  static const Pattern source(R"(\) at ([^ ]+):([0-9]+)$)");
  static const Pattern library(R"(\) from (/.*|[^ ]+)$)");
  static const Pattern arguments(R"( \((\)|[A-Za-z_][A-Za-z0-9_#]*(@entry)?=|\.\.\.).*)");
  // With debug information gdb names no library, but these folders are glibc's and Python's.
  static const Pattern of_glibc(R"(^\.\.?/(nptl|stdlib|malloc|assert|libio|string|csu|signal|sysdeps)/)");
  static const Pattern of_python(R"((^|/)(Objects|Python|Modules|Include)/)");
  const Strings head = start.search(line).value_or(Strings(3));
  std::string function = arguments.replace(line.substr(head[0].size()), "");
  if (function == "??") function.clear();
  if (const auto place = source.search(line)) {
    Frame frame = frame_at(function, place->at(1), place->at(2));
    if (of_glibc.found_in(frame.source.file)) frame.path = "libc.so.6";
    if (of_python.found_in(frame.source.file)) frame.path = "python";
    return frame;
  }
  const std::string path = library.extract(line);
  if (path.empty()) return {.offset = from_hex(head[2]), .function = function};
  return {.path = fs::path(path).lexically_normal(), .function = function};
}

/// gdb numbers each thread's frames from 0, and prints the innermost once more when it opens a core.
Frames debugger_stack(const Strings& lines) {
  static const Pattern faulted(R"(^Thread ([0-9.]+) .*received signal|^\[Current thread is ([0-9.]+) )");
  static const Pattern heading(R"(^Thread ([0-9.]+) \()");
  static const Pattern numbered("^#[0-9]+  ?[^ ]");
  std::string culprit = "1";
  std::string thread;
  Frames frames;
  bool is_done = false;
  for (const auto& line : lines) {
    if (const auto found = faulted.search(line)) culprit = found->at(1) + found->at(2);
    if (const auto found = heading.search(line)) thread = found->back();
    if (is_done || !numbered.found_in(line) || (!thread.empty() && thread != culprit)) continue;
    if (line.starts_with("#0 ")) {
      if (is_done = frames.size() > 1; is_done) continue;
      frames.clear();
    }
    frames.push_back(debugger_frame(line));
  }
  // A handler that raises the signal again lies above the fault.
  const auto handler = std::find_if(frames.rbegin(), frames.rend(), [](const Frame& frame) {
    return frame.function == "<signal handler called>";
  });
  frames.erase(frames.begin(), handler.base());
  // Under Python, nothing tells the user's sources from those that a package was built from.
  if (std::ranges::any_of(frames, is_interpreter)) {
    for (auto& frame : frames) {
      if (frame.path == reported_path) frame = {.path = frame.source.file, .function = frame.function};
    }
  }
  return frames;
}

/// What glibc's backtrace_symbols gives, or UCX with debug information, or Linux for a fault.
Frames handlers_stack(const Strings& lines) {
  static const Pattern symbol(
      R"(^[ []*[0-9]+\]? +([^ (]+)(\(([^+()]*)(\+0x([0-9a-f]+)|\+0)?\))? ?\[0x[0-9a-f]+\]$)");
  static const Pattern with_source(R"(^ *[0-9]+ 0x[0-9a-f]+ (.*)\(\)  (.*):([0-9]+)$)");
  static const Pattern of_kernel(
      R"(\] (general protection|trap ).* in ([^ []+)\[|: segfault at .* in ([^ []+)\[)");
  Frames frames;
  for (const auto& line : lines) {
    if (const auto found = symbol.search(line)) {
      const std::string& name = found->at(3);
      frames.push_back({found->at(1), name.empty() ? from_hex(found->at(5)) : 0,
                        name.starts_with("_Z") ? boost::core::demangle(name.c_str()) : name});
    } else if (const auto place = with_source.search(line)) {
      frames.push_back(frame_at(place->at(1), place->at(2), place->at(3)));
    } else if (const auto fault = of_kernel.search(line)) {
      return {{fault->at(2) + fault->at(3)}};
    }
  }
  // The handler's own frames come first, and then the one of libc through which the kernel called it.
  static const Pattern handler(R"(^lib(ucs|open-pal)\.|^ucs_)");
  static const Pattern trampoline(
      R"(^lib(c|pthread)[.-]|^_*(GI_+)?(sigaction|killpg|restore_rt|funlockfile|L_unlock))");
  const auto is_of = [](const Frame& frame, const Pattern& code) {
    return code.found_in(module_of(frame)) || code.found_in(frame.function);
  };
  auto first = std::ranges::find_if_not(frames, [&](const Frame& frame) { return is_of(frame, handler); });
  if (first != frames.end() && is_of(*first, trampoline)) ++first;
  return {first, frames.end()};
}

}  // namespace

std::vector<Frame> native_stack_in(const std::string& report) {
  const Strings lines = split(report, "\n");
  return contains(report, "\n#") ? debugger_stack(lines) : handlers_stack(lines);
}

}  // namespace crashrate
