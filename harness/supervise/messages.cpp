#include "supervise/messages.h"

#include "base/pattern.h"

namespace crashrate {
namespace {

Words last_lines(const Output& output) {
  constexpr std::size_t searched = 16384;
  const std::string end = output.omitted == 0 ? output.head + output.tail : output.tail;
  return split(trim(std::string_view(end).substr(end.size() - std::min(end.size(), searched))), "\r\n");
}

std::string last_match(const Words& lines, const Pattern& pattern) {
  const auto found =
      std::find_if(lines.rbegin(), lines.rend(), [&](const auto& line) { return pattern.found_in(line); });
  return found == lines.rend() ? "" : *found;
}

}  // namespace

std::string abort_message(const Output& output) {
  // Python's faulthandler adds "Fatal Python error: Aborted" after the real cause.
  static const Pattern last_words(
      R"(^ *what\(\): |terminate called|pure virtual method|Assertion .* failed|Check failed|^\*\*\* .* \*\*\*|)"
      R"(^(free|realloc|munmap_chunk)\(\)|^double free|^corrupted |^malloc|)"
      R"(^Fatal (glibc|Python) error: [^A]|^OMP: Error|^LLVM ERROR|^FATAL: |ERROR: [A-Za-z]+Sanitizer)");
  return last_match(last_lines(output), last_words);
}

std::string failure_message(const Output& output) {
  static const Pattern exception(R"(^[A-Za-z_.]*(Error|Exception)(:|$)|^(error|skipped): )");
  const Words lines = last_lines(output);
  const std::string found = last_match(lines, exception);
  return found.empty() && !lines.empty() ? lines.back() : found;
}

}  // namespace crashrate
