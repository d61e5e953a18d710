#include "model/pattern.h"

#include <stdexcept>

namespace crashrate {

Pattern::Pattern(const std::string& expression, Letters letters) {
  const int flags = REG_EXTENDED | REG_NEWLINE | (letters == Letters::any_case ? REG_ICASE : 0);
  if (regcomp(&compiled_, expression.c_str(), flags) != 0)
    throw std::logic_error("bad pattern " + expression);
}

std::optional<Words> Pattern::search(std::string_view text) const {
  const std::string terminated(text);
  std::vector<regmatch_t> spans(compiled_.re_nsub + 1);
  spans[0] = {0, static_cast<regoff_t>(text.size())};
  if (regexec(&compiled_, terminated.c_str(), spans.size(), spans.data(), REG_STARTEND) != 0) {
    return std::nullopt;
  }
  Words groups;
  for (const auto& span : spans) {
    groups.emplace_back(span.rm_so < 0 ? "" : text.substr(span.rm_so, span.rm_eo - span.rm_so));
  }
  return groups;
}

std::string Pattern::extract(std::string_view text) const {
  const auto groups = search(text);
  return groups ? groups->back() : "";
}

}  // namespace crashrate
