#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace re2 {
class RE2;
}

namespace crashrate {

/// An RE2 expression over bytes. It takes the longest match. ^ and $ match at each line, and neither . nor
/// [^x] matches a newline. Its time is linear in the text, whatever a child has printed.
class Pattern {
 public:
  explicit Pattern(const std::string& expression);

  /// Why a user's text is no expression. Empty if it is one.
  static std::string problem_in(const std::string& expression);

  /// What the group with that name matches in the text. All of the text if the pattern has no such group.
  [[nodiscard]] std::string part(std::string_view text, const std::string& name) const;

  [[nodiscard]] bool found_in(std::string_view text) const;
  /// The first match, followed by its groups.
  [[nodiscard]] std::optional<Strings> search(std::string_view text) const;
  /// The last group of the first match; empty if there is none.
  [[nodiscard]] std::string extract(std::string_view text) const;
  /// Each match becomes `by`, in which \1 stands for its first group.
  [[nodiscard]] std::string replace(std::string text, const char* by) const;
  /// Each match becomes what `by` gives for it and its groups.
  [[nodiscard]] std::string replace(std::string_view text,
                                    const std::function<std::string(const Strings&)>& by) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace crashrate
