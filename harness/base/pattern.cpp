#include "base/pattern.h"

#include <re2/re2.h>

#include <boost/algorithm/string/replace.hpp>
#include <stdexcept>

namespace crashrate {
namespace {

/// The first match from `start` on, and its groups. Empty if there is none.
std::vector<re2::StringPiece> pieces_in(const RE2& pattern, std::string_view text, std::size_t start) {
  std::vector<re2::StringPiece> pieces(pattern.NumberOfCapturingGroups() + 1);
  if (!pattern.Match(text, start, text.size(), RE2::UNANCHORED, pieces.data(),
                     static_cast<int>(pieces.size())))
    pieces.clear();
  return pieces;
}

std::shared_ptr<const RE2> compile(const std::string& expression) {
  RE2::Options options(RE2::Latin1);
  options.set_longest_match(true);
  options.set_log_errors(false);
  return std::make_shared<RE2>("(?m)" + boost::replace_all_copy(expression, "[^", R"([^\n)"), options);
}

}  // namespace

Pattern::Pattern(const std::string& expression) : compiled_(compile(expression)) {
  if (!compiled_->ok()) throw std::logic_error("bad pattern " + expression);
}

std::string Pattern::problem_in(const std::string& expression) {
  return boost::replace_first_copy(compile(expression)->error(), "(?m)", "");
}

std::string Pattern::part(std::string_view text, const std::string& name) const {
  const auto& groups = compiled_->NamedCapturingGroups();
  if (!groups.contains(name)) return std::string(text);
  const auto found = search(text);
  return found ? found->at(groups.at(name)) : "";
}

bool Pattern::found_in(std::string_view text) const {
  return RE2::PartialMatch(text, *compiled_);
}

std::optional<Strings> Pattern::search(std::string_view text) const {
  const auto pieces = pieces_in(*compiled_, text, 0);
  return pieces.empty() ? std::nullopt : std::optional(Strings(pieces.begin(), pieces.end()));
}

std::string Pattern::extract(std::string_view text) const {
  return search(text).value_or(Strings{""}).back();
}

std::string Pattern::replace(std::string text, const char* by) const {
  RE2::GlobalReplace(&text, *compiled_, by);
  return text;
}

std::string Pattern::replace(std::string_view text,
                             const std::function<std::string(const Strings&)>& by) const {
  std::string replaced;
  std::size_t done = 0;
  for (auto found = pieces_in(*compiled_, text, 0); !found.empty() && !found[0].empty();
       found = pieces_in(*compiled_, text, done)) {
    const std::size_t start = found[0].data() - text.data();
    replaced.append(text.substr(done, start - done)).append(by({found.begin(), found.end()}));
    done = start + found[0].size();
  }
  return replaced.append(text.substr(done));
}

}  // namespace crashrate
