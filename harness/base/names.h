#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace crashrate {

/// An enumeration with a `names(E)` overload beside it, which lists its public spellings in order.
template <typename E>
concept NamedEnum = requires(E value) { names(value).size(); };

/// Declares one whose spellings are its enumerators, with hyphens for underscores.
#define NAMED_ENUM(Name, ...)                                                    \
  enum class Name : std::uint8_t { __VA_ARGS__ };                                \
  inline const Strings& names(Name /*tag*/) {                                    \
    static const Strings all = split(join(split(#__VA_ARGS__, "_"), "-"), ", "); \
    return all;                                                                  \
  }

template <NamedEnum E>
std::string_view name_of(E value) {
  return names(value).at(static_cast<std::size_t>(value));
}

/// Throws InputError, which calls the word an unknown `what`.
template <NamedEnum E>
E parse_choice(std::string_view word, std::string_view what) {
  const auto& all = names(E{});
  const auto found = std::ranges::find(all, word);
  if (found == all.end())
    throw InputError("unknown {} \"{}\"; {}", what, word, suggest(word, Strings(all.begin(), all.end())));
  return static_cast<E>(found - all.begin());
}

}  // namespace crashrate
