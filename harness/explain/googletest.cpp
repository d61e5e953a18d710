#include "explain/googletest.h"

#include "base/pattern.h"

namespace crashrate {

std::string running_googletest(const Output& output) {
  static const Pattern begins(test_begins);
  static const Pattern ends(R"(\[(?:       OK |  FAILED  |  SKIPPED )\] (?:\x1b\[m)?([^\s,]+))");
  // The end of a test may be in what was left out.
  const std::string text = output.omitted > 0 ? std::string(output.tail) : joined(output);
  Strings running;
  for (const auto& line : contains(text, "[ RUN ") ? split(text, "\r\n") : Strings{}) {
    std::erase(running, ends.extract(line));
    if (const std::string name = begins.extract(line); !name.empty()) running.push_back(name);
  }
  return running.size() == 1 ? running.front() : "";
}

}  // namespace crashrate
