#include "explain/googletest.h"

#include "base/pattern.h"

namespace crashrate {

namespace {

std::string test_begun_by(const std::string& line) {
  static const Pattern begins(R"(\[ RUN      \] (?:\x1b\[m)?(\S+))");
  return begins.extract(line);
}

}  // namespace

Strings tests_begun_in(const Strings& lines) {
  static const Pattern suite(R"( tests? from ([^\s,]+))");
  Strings tests;
  std::ranges::transform(lines, std::back_inserter(tests), test_begun_by);
  if (!tests.empty() && tests.back().empty()) tests.back() = suite.extract(lines.back()) + ".*";
  std::erase(tests, "");
  return tests;
}

std::string running_googletest(const Output& output) {
  static const Pattern ends(R"(\[(?:       OK |  FAILED  |  SKIPPED )\] (?:\x1b\[m)?([^\s,]+))");
  // The end of a test may be in what was left out.
  const std::string text = output.omitted > 0 ? std::string(output.tail) : joined(output);
  Strings running;
  for (const auto& line : contains(text, "[ RUN ") ? split(text, "\r\n") : Strings{}) {
    std::erase(running, ends.extract(line));
    if (const std::string name = test_begun_by(line); !name.empty()) running.push_back(name);
  }
  return running.size() == 1 ? running.front() : "";
}

}  // namespace crashrate
