#include "model/stack.h"

namespace crashrate {

std::string to_string(const SourceLine& source) {
  return source.file.empty() ? "" : fmt::format("{}:{}", source.file, source.line);
}

std::string to_string(const CodePlace& place) {
  return fmt::format("{} ({}:{})", place.function, place.file, place.line);
}

Strings to_strings(const std::vector<CodePlace>& places) {
  Strings texts;
  for (const auto& place : places) texts.push_back(to_string(place));
  return texts;
}

}  // namespace crashrate
