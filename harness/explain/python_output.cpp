#include <boost/locale/encoding_utf.hpp>
#include <span>

#include "base/pattern.h"
#include "explain/output.h"

namespace crashrate {
namespace {

/// faulthandler writes only ASCII.
std::string unescaped(const std::string& path) {
  static const Pattern escape(R"(\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}))");
  return escape.replace(path, [](const Strings& found) {
    const auto letter = static_cast<char32_t>(to_integer(found[1].substr(1), 16).value_or('?'));
    return boost::locale::conv::utf_to_utf<char>(&letter, &letter + 1);
  });
}

/// The frames among the indented lines at the start.
std::vector<CodePlace> frames_in(std::span<const std::string> lines) {
  static const Pattern frame(R"re(^ +File "(.*)", line ([0-9]+),? in ([^ ]+)$)re");
  std::vector<CodePlace> frames;
  for (const auto& line : lines) {
    if (!line.starts_with(' ')) break;
    if (const auto found = frame.search(line))
      frames.push_back(
          {found->at(3), unescaped(found->at(1)), static_cast<int>(to_integer(found->at(2)).value_or(0))});
  }
  return frames;
}

}  // namespace

void add_python_report(const Output& output, Ending& ending) {
  constexpr std::size_t most_frames = 256;
  static const Pattern rank(R"(^\[rank[0-9]+\]: )");
  static const Pattern blamed("worker '[^']*' crashed while running '(.*)'$");
  const std::string text = joined(output);
  if (!contains(text, "most recent call") && !contains(text, "crashed while running")) return;
  ending.test = blamed.extract(text);
  Strings lines = split(text, "\r\n");
  for (auto& line : lines) line.erase(0, rank.search(line).value_or(Strings{""}).front().size());

  const auto is_fatal = [](const std::string& line) { return contains(line, "Fatal Python error: "); };
  if (const auto fatal = std::ranges::find_if(lines, is_fatal); fatal != lines.end()) {
    // A free-threaded Python prints only the thread that faulted.
    const auto heading = std::find_if(fatal, lines.end(), [](const std::string& line) {
      return line.starts_with("Current thread ") || line == "Stack (most recent call first):";
    });
    if (heading != lines.end()) ending.printed_python = frames_in({heading + 1, lines.end()});
  } else if (ending.signal == 0 && ending.exit_code == 1) {
    // Before any other end, a traceback is that of an exception that the program survived.
    const auto heading = std::find(lines.rbegin(), lines.rend(), traceback_heading);
    if (heading != lines.rend()) ending.printed_python = frames_in({heading.base(), lines.end()});
    std::ranges::reverse(ending.printed_python);
  }
  ending.printed_python.resize(std::min(ending.printed_python.size(), most_frames));
}

}  // namespace crashrate
