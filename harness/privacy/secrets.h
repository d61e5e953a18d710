#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace crashrate {

// Finds secrets by the names that they are given, in any of the ways that a name and a value are written
// together.

/// What kind of text is searched, from the one that masking harms most to the one that it harms least.
enum class TextKind : std::uint8_t {
  code,      ///< A value without quotes is an expression, except as a shell would write it.
  settings,  ///< A file of them.
  output,
};

/// Whether a value with this name is a secret. `token` and `key` are common words, so the value helps to
/// tell.
bool is_secret(std::string_view name, std::string_view value, TextKind kind = TextKind::output);

/// Whether a value is so like a token that it is no word and no number.
bool looks_random(std::string_view value);

/// Whether a file's name suggests that it holds secrets, as .env and credentials.py do.
bool is_named_for_secrets(const std::string& path);

/// A shorter value may well stand for something else, so it is not masked wherever it appears.
inline constexpr std::size_t shortest_distinct_secret = 6;

/// The values of those variables that are secrets, and are that long.
Strings secret_values(const Variables& variables);

inline constexpr std::string_view hidden_secret = "[secret]";

/// The user's own word on names and texts, which beats every rule.
struct MaskChoice {
  Strings mask;
  Strings keep;
};

/// Both are parts of the text that was searched.
struct NamedSecret {
  std::string_view name;
  std::string_view value;
};

std::vector<NamedSecret> named_secrets(std::string_view text, TextKind kind, const MaskChoice& choice);
std::string without_named_secrets(std::string_view text, TextKind kind, const MaskChoice& choice);

inline std::string_view without_dashes(std::string_view flag) {
  return flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
}

}  // namespace crashrate
