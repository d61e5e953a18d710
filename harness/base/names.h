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

template <NamedEnum E>
constexpr std::string_view name_of(E value) {
  return names(value).at(static_cast<std::size_t>(value));
}

/// Throws InputError, which calls the word an unknown `what`.
template <NamedEnum E>
E parse_choice(std::string_view word, std::string_view what) {
  constexpr auto all = names(E{});
  const auto found = std::ranges::find(all, word);
  if (found == all.end()) {
    throw InputError("unknown {} \"{}\"; {}", what, word, suggest(word, Words(all.begin(), all.end())));
  }
  return static_cast<E>(found - all.begin());
}

}  // namespace crashrate
