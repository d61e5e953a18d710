#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace crashrate {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

/// Valid UTF-8 that a terminal shows and does not obey: controls other than newline and tab are spelled out.
std::string printable(std::string_view bytes);

/// Printable text on one line, of at most `width` characters.
std::string one_line(std::string_view bytes, std::size_t width);
/// Like that, but it cuts no word in two. The mask would not know a secret by its first half.
std::string whole_words(std::string_view text, std::size_t width);

std::string_view trim(std::string_view text);

/// The non-empty pieces between any of the separators.
Strings split(std::string_view text, std::string_view separators);

std::string join(const Strings& words, std::string_view separator);

bool contains(std::string_view text, std::string_view part);

template <std::ranges::range Items, typename Item, typename Projection = std::identity>
  requires(!std::convertible_to<const Items&, std::string_view>)
bool contains(const Items& items, const Item& item, Projection projection = {}) {
  return std::ranges::find(items, item, projection) != std::ranges::end(items);
}

/// ".toml" for "Case.TOML": a file's kind does not depend on the case of its name.
std::string extension_of(const std::string& path);

/// The whole text as an integer, or nothing.
std::optional<std::int64_t> to_integer(std::string_view text, int base = 10);

/// The whole text as a finite number, or nothing.
std::optional<double> to_number(std::string_view text);

/// Reads "0.01" or "1%", strictly between 0 and 1. Throws InputError.
double parse_share(const std::string& text, std::string_view example = "0.05 or 5%");

/// Reads "500", "64K", "1.5G" or "2GiB", in powers of 1024. Throws InputError.
std::int64_t parse_size(std::string_view text);

/// "1.5 GiB".
std::string format_size(std::int64_t bytes);

/// A text file's contents without a byte order mark or carriage returns before newlines.
std::string plain_text(std::string_view bytes);

Strings concat(std::initializer_list<Strings> lists);

/// Adds a formatted text to the list.
template <typename... Args>
void add_to(Strings& list, fmt::format_string<Args...> format, Args&&... args) {
  list.push_back(fmt::format(format, std::forward<Args>(args)...));
}

/// A command's words, by a shell's rules of quoting. Nothing is expanded. Throws InputError.
Strings shell_split(std::string_view command);

/// The first few with commas, and how many more there are.
std::string first_few(const Strings& items, std::size_t most = 12);

/// "1 trial", "2 trials".
std::string counted(std::int64_t count, std::string_view noun);

/// A command as it could be pasted into a shell.
std::string shell_join(std::span<const std::string> words);

/// Replaces each `{name}` that has a value. Other braces stay, and so does a shell's `${name}`.
std::string expand(std::string_view text, const Variables& values);
/// The last step of that, for {trial}, {seed} and {tmp}. In double braces each stands for itself in single
/// ones.
std::string expand_for_trial(std::string_view text, const std::string& trial, const std::string& seed,
                             const std::string& tmp);
/// The text that expands to this one.
std::string escaped_for_trial(std::string text);

/// The choice that the word is a typo of, if any.
std::optional<std::string> likely_meant(std::string_view word, const Strings& choices);

/// The end of an error about an unknown word: the likely typo, or else all the choices.
std::string suggest(std::string_view word, const Strings& choices);

/// The bytes as a value. What lies past the end is zero.
template <typename T>
T value_in(std::string_view bytes, std::size_t at = 0) {
  T value{};
  if (at < bytes.size()) bytes.copy(reinterpret_cast<char*>(&value), sizeof value, at);
  return value;
}

/// In hexadecimal.
std::string sha256(std::string_view bytes);

/// The SHA-256 of the parts, in hexadecimal, cut to `digits`. Moving a boundary between parts changes it.
std::string fingerprint(const Strings& parts, std::size_t digits = 16);

}  // namespace crashrate
