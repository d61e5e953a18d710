#include "base/pattern.h"

#include <stdexcept>

namespace crashrate {

namespace {

Words groups_at(const std::vector<regmatch_t>& spans, std::string_view text) {
  Words groups;
  for (const auto& span : spans)
    groups.emplace_back(span.rm_so < 0 ? "" : text.substr(span.rm_so, span.rm_eo - span.rm_so));
  return groups;
}

}  // namespace

Pattern::Pattern(const std::string& expression, Letters letters) {
  const int flags = REG_EXTENDED | REG_NEWLINE | (letters == Letters::any_case ? REG_ICASE : 0);
  if (regcomp(&compiled_, expression.c_str(), flags) != 0)
    throw std::logic_error("bad pattern " + expression);
}

std::vector<regmatch_t> Pattern::spans_in(const std::string& text, regoff_t start) const {
  std::vector<regmatch_t> spans(compiled_.re_nsub + 1);
  spans[0] = {start, static_cast<regoff_t>(text.size())};
  if (regexec(&compiled_, text.c_str(), spans.size(), spans.data(), REG_STARTEND) != 0) spans.clear();
  return spans;
}

std::optional<Words> Pattern::search(std::string_view text) const {
  const auto spans = spans_in(std::string(text), 0);
  return spans.empty() ? std::nullopt : std::optional(groups_at(spans, text));
}

std::string Pattern::replace(const std::string& text,
                             const std::function<std::string(const Words&)>& by) const {
  std::string replaced;
  regoff_t done = 0;
  for (auto spans = spans_in(text, 0); !spans.empty() && spans[0].rm_eo > done;
       spans = spans_in(text, done)) {
    replaced += text.substr(done, spans[0].rm_so - done) + by(groups_at(spans, text));
    done = spans[0].rm_eo;
  }
  return replaced + text.substr(done);
}

std::string Pattern::extract(std::string_view text) const {
  const auto groups = search(text);
  return groups ? groups->back() : "";
}

}  // namespace crashrate
