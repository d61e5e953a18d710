#pragma once

#include <regex.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace crashrate {

/// A POSIX extended regular expression, in which ^ and $ match at each line. std::regex recurses once per
/// character, so a long line from a child could overflow the stack.
class Pattern {
 public:
  enum class Letters : bool { exact, any_case };

  explicit Pattern(const std::string& expression, Letters letters = Letters::exact);
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern() { regfree(&compiled_); }

  /// The first match, followed by its groups.
  [[nodiscard]] std::optional<Words> search(std::string_view text) const;

  /// The last group of the first match; empty if there is none.
  [[nodiscard]] std::string extract(std::string_view text) const;

  /// Each match becomes what `by` gives for it and its groups.
  [[nodiscard]] std::string replace(const std::string& text,
                                    const std::function<std::string(const Words&)>& by) const;

  [[nodiscard]] bool found_in(std::string_view text) const { return search(text).has_value(); }

 private:
  /// Empty if nothing matches from `start` on.
  [[nodiscard]] std::vector<regmatch_t> spans_in(const std::string& text, regoff_t start) const;

  regex_t compiled_{};
};

}  // namespace crashrate
