#include "model/stack.h"

#include "base/pattern.h"

namespace crashrate {

CodePlace parse_place(const std::string& text) {
  static const Pattern parts(R"(^([^ ]*) \((.*):([0-9]+)\)$)");
  const auto found = parts.search(text);
  if (!found) return {text};
  return {found->at(1), found->at(2), static_cast<int>(to_integer(found->at(3)).value_or(0))};
}

std::string to_string(const CodePlace& place) {
  return fmt::format("{} ({}:{})", place.function, place.file, place.line);
}

}  // namespace crashrate
