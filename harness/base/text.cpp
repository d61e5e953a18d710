#include "base/text.h"

#include <fmt/ranges.h>
#include <nettle/sha2.h>

#include <array>
#include <bit>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/nowide/convert.hpp>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/pattern.h"

namespace crashrate {
namespace {

bool steers_terminal(wchar_t c) {
  const bool control = (c < 0x20 && c != L'\n' && c != L'\t') || (c >= 0x7f && c <= 0x9f);
  const bool reorders_text = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  const bool forbidden_in_xml = c == 0xfffe || c == 0xffff;
  return control || reorders_text || forbidden_in_xml;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

template <typename T, typename... Format>
std::optional<T> parse_whole(std::string_view text, Format... format) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, format...);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

std::string printable(std::string_view bytes) {
  std::wstring shown;
  for (const wchar_t c : boost::nowide::widen(boost::replace_all_copy(std::string(bytes), "\r\n", "\n"))) {
    if (steers_terminal(c)) {
      const auto code = std::bit_cast<std::uint32_t>(c);
      shown += boost::nowide::widen(fmt::format("\\{}{:02x}", code < 0x100 ? 'x' : 'u', code));
    } else {
      shown += c;
    }
  }
  return boost::nowide::narrow(shown);
}

std::string one_line(std::string_view bytes, std::size_t width) {
  std::wstring line = boost::nowide::widen(printable(trim(bytes)));
  std::ranges::replace_if(line, [](wchar_t c) { return c == L'\n' || c == L'\t'; }, L' ');
  if (line.size() > width && width >= 3) line = line.substr(0, width - 3) + L"...";
  return boost::nowide::narrow(line);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

Strings split(std::string_view text, std::string_view separators) {
  Strings pieces;
  for (auto start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const auto end = text.find_first_of(separators, start);
    pieces.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string join(const Strings& words, std::string_view separator) {
  return fmt::format("{}", fmt::join(words, separator));
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string extension_of(const std::string& path) {
  return boost::to_lower_copy(fs::path(path).extension().string());
}

std::optional<std::int64_t> to_integer(std::string_view text, int base) {
  return parse_whole<std::int64_t>(text, base);
}

std::optional<double> to_number(std::string_view text) {
  const auto value = parse_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

double parse_share(const std::string& text, std::string_view example) {
  const bool in_percent = text.ends_with('%');
  const double share = to_number(trim(text.substr(0, text.size() - (in_percent ? 1 : 0)))).value_or(0) /
                       (in_percent ? 100 : 1);
  if (!in_percent && share > 1 && share < 100)
    throw InputError("\"{0}\" is not between 0 and 1; for {1:g} percent, write {1:g}% or {2:g}", text, share,
                     share / 100);
  if (share <= 0 || share >= 1)
    throw InputError("\"{}\" is not between 0 and 1; write it like {}", text, example);
  return share;
}

std::int64_t parse_size(std::string_view text) {
  static const Pattern size("(?i)^([0-9.]+) ?([kmgt]?)(i?b)?$");
  const auto parts = size.search(text);
  const auto amount = parts ? to_number(parts->at(1)) : std::nullopt;
  const std::size_t power =
      amount && !parts->at(2).empty() ? (std::string_view("kKmMgGtT").find(parts->at(2)) / 2) + 1 : 0;
  const double bytes = amount.value_or(0) * std::pow(1024, power);
  if (bytes < 1 || bytes > 1e18) throw InputError("\"{}\" is not a size; write it like 500M or 4G", text);
  return static_cast<std::int64_t>(bytes);
}

std::string format_size(std::int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1000 ? fmt::format("{:.0f} MiB", mebibytes)
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

std::string plain_text(std::string_view bytes) {
  return boost::replace_all_copy(std::string(bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0)), "\r\n",
                                 "\n");
}

Strings concat(std::initializer_list<Strings> lists) {
  Strings all;
  for (const auto& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

// wordexp would expand variables, and refuses the braces of {trial}.
Strings shell_split(std::string_view command) {
  Strings words;
  char quote = 0;
  bool in_word = false;
  for (std::size_t at = 0; at < command.size(); ++at) {
    const std::string_view letter = command.substr(at, 1);
    const bool blank = quote == 0 && contains(" \t\n", letter);
    if (!std::exchange(in_word, !blank) && !blank) words.emplace_back();
    if (letter == "\\" && quote != '\'' && at + 1 < command.size() &&
        (quote == 0 || contains("$`\"\\", command.substr(at + 1, 1)))) {
      words.back() += command[++at];
    } else if (quote == 0 ? contains("'\"", letter) : letter[0] == quote) {
      quote = quote == 0 ? letter[0] : '\0';
    } else if (quote == 0 && contains("|&;<>", letter)) {
      throw InputError("no shell runs \"{}\", so its {} would do nothing; put it in sh -c '...'", command,
                       letter);
    } else if (!blank) {
      words.back() += letter;
    }
  }
  if (quote != 0 || words.empty())
    throw InputError("the command \"{}\" is empty or has an open quote", command);
  return words;
}

std::string whole_words(std::string_view text, std::size_t width) {
  const std::string line = one_line(text, text.size() + width);
  return line.size() <= width ? line : line.substr(0, line.rfind(' ', width - 4) + 1) + "...";
}

std::string first_few(const Strings& items, std::size_t most) {
  const auto end = items.begin() + std::min(items.size(), most);
  return fmt::format("{}{}", fmt::join(items.begin(), end, ", "),
                     end == items.end() ? "" : fmt::format(", and {} more", items.end() - end));
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shell_join(std::span<const std::string> words) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-+=.,/:@%").find(static_cast<char>(c)) != std::string::npos;
  };
  Strings quoted;
  for (const auto& word : words) {
    const bool plain = !word.empty() && std::ranges::all_of(word, is_plain);
    quoted.push_back(plain ? word : "'" + boost::replace_all_copy(word, "'", "'\\''") + "'");
  }
  return join(quoted, " ");
}

std::string expand(std::string_view text, const Variables& values) {
  static const Strings escapes{"{{trial}}", "{{seed}}", "{{tmp}}"};
  std::string expanded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool opens = text[at] == '{' && (at == 0 || text[at - 1] != '$');
    const auto close = opens ? text.find('}', at) : std::string_view::npos;
    const bool is_escaped = opens && at > 0 && std::ranges::any_of(escapes, [&](const std::string& escape) {
                              return text.substr(at - 1).starts_with(escape);
                            });
    const auto value = close == std::string_view::npos || is_escaped
                           ? values.end()
                           : values.find(std::string(text.substr(at + 1, close - at - 1)));
    if (value == values.end()) {
      expanded += text[at];
    } else {
      expanded += value->second;
      at = close;
    }
  }
  return expanded;
}

std::string expand_for_trial(std::string_view text, const std::string& trial, const std::string& seed,
                             const std::string& tmp) {
  const Variables values{{"trial", trial}, {"seed", seed}, {"tmp", tmp}};
  std::string expanded = expand(text, values);
  for (const auto& [name, value] : values) boost::replace_all(expanded, "{{" + name + "}}", "{" + name + "}");
  return expanded;
}

std::string escaped_for_trial(std::string text) {
  for (const std::string name : {"{trial}", "{seed}", "{tmp}"})
    boost::replace_all(text, name, "{" + name + "}");
  return text;
}

std::optional<std::string> likely_meant(std::string_view word, const Strings& choices) {
  const auto distance = [&](const std::string& choice) { return edit_distance(word, choice); };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  const bool is_near =
      nearest != choices.end() && distance(*nearest) <= std::max<std::size_t>(2, word.size() / 4);
  return is_near ? std::optional(*nearest) : std::nullopt;
}

std::string suggest(std::string_view word, const Strings& choices) {
  if (const auto meant = likely_meant(word, choices)) return fmt::format("did you mean \"{}\"?", *meant);
  return choices.empty() ? "there are none" : "the choices are " + join(choices, ", ");
}

std::string sha256(std::string_view bytes) {
  sha256_ctx context{};
  sha256_init(&context);
  if (!bytes.empty())
    sha256_update(&context, bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
  std::array<std::uint8_t, SHA256_DIGEST_SIZE> digest{};
  sha256_digest(&context, digest.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string fingerprint(const Strings& parts, std::size_t digits) {
  std::string framed;
  for (const auto& part : parts) framed.append(std::to_string(part.size())).append(":").append(part);
  return sha256(framed).substr(0, digits);
}

}  // namespace crashrate
