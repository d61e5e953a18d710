#include "privacy/secrets.h"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <cctype>
#include <optional>

#include "base/pattern.h"

namespace crashrate {
namespace {

bool is_among(std::string_view word, std::string_view list) {
  return contains(fmt::format(" {} ", list), fmt::format(" {} ", word));
}

bool is_name_letter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-';
}

/// "AccountKey" and "--account-key" both give "account" and "key".
Strings words_of_name(std::string_view name) {
  std::string spaced;
  for (unsigned char before = 0; const unsigned char c : name) {
    if (std::isupper(c) != 0 && std::islower(before) != 0) spaced += ' ';
    spaced += std::isalpha(c) != 0 ? static_cast<char>(std::tolower(c)) : ' ';
    before = c;
  }
  return split(spaced, " ");
}

bool is_upper_case(std::string_view name) {
  return std::ranges::none_of(name, boost::is_lower());
}

/// For a name that ends in a word such as `token`, which the word before it explains.
bool is_likely_secret(std::string_view name, const Strings& words, std::string_view value, TextKind kind) {
  constexpr auto of_access =
      "api access auth private account hf hub github gh gitlab bearer session refresh client license licence "
      "wandb slack bot ci service db admin user smtp proxy master encryption signing sas oauth app "
      "subscription";
  constexpr auto of_programs =
      "pad eos bos unk sep cls mask eot eod start end stop next last first special image sort cache primary "
      "foreign group hash index label input output target text dict forward backward";
  const std::string before = words.size() > 1 ? words[words.size() - 2] : "";
  if (is_among(before, of_programs) || (to_number(value) && value.size() < 8)) return false;
  if (is_among(before, of_access) || looks_random(value)) return true;
  if (words.back() == "key") return is_upper_case(name) && words.size() > 1;
  // A tokenizer's are like "</s>" and "[PAD]".
  const bool is_plain_word = !value.starts_with('<') && !value.starts_with('[');
  if (words.back() == "token")
    return is_plain_word && (kind == TextKind::output || is_upper_case(name) || name.starts_with('-'));
  return is_upper_case(name) || (name.starts_with('-') && words.size() == 1);
}

struct Span {
  std::size_t start = 0;
  std::size_t end = 0;
};

/// It stands for a value that a shell or a template fills in. A password may start with the same signs.
bool is_placeholder(std::string_view value) {
  static const Pattern placeholder(
      R"(^(\$[{(].*|\{\{.*|\{[A-Za-z0-9_.]*\}|\$([A-Z_][A-Z0-9_]*|[0-9]|[a-z_]*(pass|pw|secret|token|key)[a-z_]*))$)");
  return contains("${", value.substr(0, 1)) && placeholder.found_in(value);
}

/// Reads what follows one name.
class ValueFinder {
 public:
  ValueFinder(std::string_view text, Span name, TextKind kind)
      : text_(text), name_(name), kind_(kind), at_(name.end) {}

  std::optional<Span> find() {
    const std::string_view name = text_.substr(name_.start, name_.end - name_.start);
    const bool is_flag = name.starts_with("--");
    if (name_.start > 0 && text_[name_.start - 1] == '<' && take(">")) return element();
    const bool is_quoted = !take_quote().empty();
    if (is_quoted) take("]");
    const bool has_space = skip_spaces();
    if (text_.substr(at_).starts_with("::") || text_.substr(at_).starts_with("==")) return std::nullopt;
    if (take("=>") || take("=")) {
      const bool is_tight = !skip_spaces() && !has_space;
      return value(kind_ != TextKind::code || (is_tight && (is_flag || is_upper_case(name) ||
                                                            name.starts_with("TF_VAR_") || follows(";&?"))));
    }
    if (take(":")) return after_colon(name);
    if (is_quoted && (is_flag || is_upper_case(name) || has_default()) && take(",")) {
      skip_spaces();
      // As in add_argument("--password", "-p", default="x").
      if (const auto given = rest_of_line().find("default="); is_flag && given != std::string_view::npos)
        at_ += given + std::string_view("default=").size();
      return value(false);
    }
    return is_flag && has_space && !is_quoted ? value(true) : std::nullopt;
  }

 private:
  std::optional<Span> after_colon(std::string_view name) {
    static const Pattern annotation(R"(^[A-Za-z_][][A-Za-z0-9_.| ]* = *)");
    skip_spaces();
    if (const auto type = annotation.search(rest_of_line())) {
      const std::size_t before = at_;
      at_ += type->front().size();
      if (const auto quoted = value(false)) return quoted;
      at_ = before;
    }
    // Test runners print "PASS: name".
    return value(kind_ != TextKind::code && name != "PASS");
  }

  /// As in os.environ.get("name", "default").
  [[nodiscard]] bool has_default() const {
    static const Pattern lookup(R"((get|getenv|putenv|setdefault)\(['"]$)");
    const std::size_t length = std::min<std::size_t>(name_.start, 12);
    return lookup.found_in(text_.substr(name_.start - length, length));
  }

  /// No further than a value could start, since one line can be a whole file.
  [[nodiscard]] std::string_view rest_of_line() const {
    const std::string_view rest = text_.substr(at_, 200);
    return rest.substr(0, rest.find('\n'));
  }

  [[nodiscard]] bool follows(std::string_view letters) const {
    return name_.start > 0 && contains(letters, text_.substr(name_.start - 1, 1));
  }

  bool take(std::string_view word) {
    const bool is_there = text_.substr(at_).starts_with(word);
    at_ += is_there ? word.size() : 0;
    return is_there;
  }

  bool skip_spaces() {
    const std::size_t from = at_;
    return (at_ = until(text_.find_first_not_of(" \t", at_))) > from;
  }

  [[nodiscard]] std::size_t until(std::size_t place) const { return std::min(place, text_.size()); }

  /// With the backslashes that JSON within JSON gives it.
  std::string_view take_quote() {
    const std::size_t mark = until(text_.find_first_not_of('\\', at_));
    if (mark == text_.size() || (text_[mark] != '"' && text_[mark] != '\'')) return {};
    const bool is_triple = text_.substr(at_).starts_with(std::string(3, text_[mark]));
    const std::string_view quote = text_.substr(at_, is_triple ? 3 : mark + 1 - at_);
    at_ += quote.size();
    return quote;
  }

  [[nodiscard]] std::optional<Span> element() const {
    const std::size_t end = until(text_.find_first_of("<\n", at_));
    return text_.substr(end).starts_with("</") ? std::optional(Span{at_, end}) : std::nullopt;
  }

  std::optional<Span> quoted() {
    // Python's prefixes, as in b'x'.
    at_ = std::min(until(text_.find_first_not_of("bfru", at_)), at_ + 2);
    const std::string_view quote = take_quote();
    if (quote.empty()) return std::nullopt;
    const bool takes_lines = quote.size() == 3 && quote[0] != '\\';
    Span span{at_};
    while (at_ < text_.size() && (takes_lines || text_[at_] != '\n') && !text_.substr(at_).starts_with(quote))
      at_ = until(at_ + (text_[at_] == '\\' ? 2 : 1));
    span.end = at_;
    take(quote);
    return span;
  }

  /// Python joins the strings in a pair of parentheses.
  std::optional<Span> in_parentheses() {
    std::optional<Span> all;
    for (;;) {
      at_ = until(text_.find_first_not_of(" \t\r\n", at_));
      const auto part = quoted();
      if (!part) return all;
      all = Span{all.value_or(*part).start, part->end};
    }
  }

  /// In YAML and INI, a value goes on to the end of its line, and over the lines that are indented further.
  [[nodiscard]] std::optional<Span> setting(std::size_t start) const {
    const std::size_t line = text_.find_last_not_of(" \t", name_.start - 1) + 1;
    const std::size_t indent = name_.start == 0 ? 0 : name_.start - line;
    if (kind_ != TextKind::settings || (name_.start > 0 && line > 0 && text_[line - 1] != '\n') ||
        text_[start - 1] != ' ')
      return std::nullopt;
    std::size_t end = until(text_.find_first_of("\r\n", start));
    if (end == start) return std::nullopt;
    for (;;) {
      const std::size_t next = until(text_.find_first_not_of(" \t\r\n", end));
      if (next == text_.size() || next - text_.rfind('\n', next) - 1 <= indent) return Span{start, end};
      end = until(text_.find_first_of("\r\n", next));
    }
  }

  std::optional<Span> value(bool may_be_bare) {
    const std::size_t start = at_;
    if (const auto span = take("(") ? in_parentheses() : quoted()) return span;
    const std::string_view rest = text_.substr(start);
    if (!may_be_bare || rest.starts_with("--") || rest.starts_with('(') || rest.starts_with('{'))
      return std::nullopt;
    if (const auto whole = setting(start)) return whole;
    return Span{start, until(text_.find_first_of(follows(";&?") ? " \t\r\n\"'&;" : " \t\r\n\"'\\&", start))};
  }

  std::string_view text_;
  Span name_;
  TextKind kind_;
  std::size_t at_;
};

}  // namespace

bool looks_random(std::string_view value) {
  const auto digits = std::ranges::count_if(value, boost::is_digit());
  return value.size() >= 12 && digits >= 2 && std::ranges::any_of(value, boost::is_alpha()) &&
         value.find_first_of(" <[(") == std::string_view::npos;
}

bool is_named_for_secrets(const std::string& path) {
  static const Pattern secret(
      R"((?i)(^|/)(\.env[^/]*|[^/]*\.(env|pem|key|p12|pfx)|\.(netrc|pgpass|pypirc|npmrc)|id_(rsa|ecdsa|ed25519)|[^/]*(credentials?|secrets?|token)(\.(json|ya?ml|toml|ini|txt))?|[^/]*(credentials?|secrets?)\.py)$)");
  return secret.found_in(path);
}

Strings secret_values(const Variables& variables) {
  Strings values;
  for (const auto& [name, value] : variables) {
    if (value.size() >= shortest_distinct_secret && is_secret(name, value)) values.push_back(value);
  }
  // One that holds another comes first.
  std::ranges::sort(values, std::greater(), &std::string::size);
  return values;
}

bool is_secret(std::string_view name, std::string_view value, TextKind kind) {
  const Strings words = words_of_name(name);
  const bool is_no_value =
      value.empty() || is_placeholder(value) || value.starts_with(hidden_secret) ||
      is_among(boost::to_lower_copy(std::string(value.substr(0, value.find_first_of(",)} ")))),
               "true false none null");
  if (words.empty() || is_no_value) return false;
  if (name.starts_with("TF_VAR_")) return true;
  if (is_among(words.back(), "id ids file path dir len length count size type name url")) return false;
  const auto is_sure = [](const std::string& word) {
    return is_among(word, "secret passphrase credential credentials apikey accesskey authorization cookie") ||
           word.ends_with("password") || word.ends_with("passwd");
  };
  if (std::ranges::any_of(words, is_sure)) return true;
  // The shell's PWD is a folder.
  if (words.back() == "pwd") return !value.starts_with('/') && !value.starts_with('~');
  if (is_among(words.back(), "token key pass pat")) return is_likely_secret(name, words, value, kind);
  return words.size() > 2 && is_among(words[words.size() - 2], "token key") && is_upper_case(name) &&
         looks_random(value);
}

std::vector<NamedSecret> named_secrets(std::string_view text, TextKind kind, const MaskChoice& choice) {
  const auto lists = [](const Strings& list, std::string_view name) {
    return contains(list, without_dashes(name), without_dashes);
  };
  const auto may_name_secret = [](std::string_view name) {
    const std::string lower = boost::to_lower_copy(std::string(name));
    return std::ranges::any_of(std::array{"secret", "pass", "pwd", "credential", "key", "token", "pat",
                                          "authorization", "cookie", "tf_var_"},
                               [&](const char* part) { return contains(lower, part); });
  };
  std::vector<NamedSecret> found;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t start = at;
    while (at < text.size() && is_name_letter(text[at])) ++at;
    const std::string_view name = text.substr(start, at - start);
    const bool is_chosen = !name.empty() && lists(choice.mask, name);
    if (!is_chosen && (name.size() <= 2 || !may_name_secret(name))) continue;
    if (name.size() > 200 || lists(choice.keep, name)) continue;
    const auto span = ValueFinder(text, {start, at}, kind).find();
    const std::string_view value = span ? text.substr(span->start, span->end - span->start) : "";
    if (!span || value.empty() || lists(choice.keep, value)) continue;
    if (!is_chosen && !is_secret(name, value, kind)) continue;
    found.push_back({name, value});
    at = span->end - 1;
  }
  return found;
}

std::string without_named_secrets(std::string_view text, TextKind kind, const MaskChoice& choice) {
  std::string masked;
  std::size_t done = 0;
  for (const auto& [name, value] : named_secrets(text, kind, choice)) {
    const std::size_t start = value.data() - text.data();
    masked.append(text.substr(done, start - done)).append(hidden_secret);
    done = start + value.size();
  }
  return masked.append(text.substr(done));
}

}  // namespace crashrate
