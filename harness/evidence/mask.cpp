#include "evidence/mask.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "base/pattern.h"
#include "os/machine.h"
#include "os/variables.h"

namespace crashrate {
namespace {

constexpr auto sure_words =
    "(secret|passw(or)?d|passphrase|[_-]pwd|credentials?|(api|access|private)[_-]?key)";
/// In code these also name a tokenizer's token, or the key of a sort.
constexpr auto likely_words = "(token|[_-]key|[_-]pat|[_-]pass|authorization|cookie)";
constexpr auto suffix = "(_[A-Za-z0-9_]*)?";

std::string secret_name() {
  return fmt::format("({}|{}){}", sure_words, likely_words, suffix);
}
constexpr auto hidden = "[secret]";
constexpr auto any_case = Pattern::Letters::any_case;

bool names_secret(const std::string& name) {
  static const Pattern secret(fmt::format("^[A-Za-z0-9_.-]*{}$", secret_name()), any_case);
  return secret.found_in(name);
}

}  // namespace

Identity own_identity() {
  const Variables variables = os::current_variables();
  const std::string user = os::lookup(variables, "USER");
  return {os::lookup(variables, "HOME"), user.empty() ? os::user_name() : user, os::host_name(), variables};
}

Mask::Mask(Identity identity) : identity_(std::move(identity)) {
  for (const auto& [name, value] : identity_.variables) learn(name, value);
  while (identity_.home.ends_with('/')) identity_.home.pop_back();
}

void Mask::learn(const std::string& name, const std::string& value) {
  // Masking a value such as "1" everywhere would only garble the report.
  if (value.size() >= 6 && names_secret(name)) secrets_.insert(value);
}

bool Mask::knows_secret_in(std::string_view bytes) const {
  return std::ranges::any_of(secrets_, [&](const std::string& secret) { return contains(bytes, secret); });
}

std::string Mask::node(const std::string& name) {
  return name.empty() ? name
                      : nodes_.try_emplace(name, fmt::format("[node {}]", nodes_.size() + 1)).first->second;
}

void Mask::replace_word(std::string& bytes, const std::string& word, std::string_view by, const char* kind) {
  const auto joins = [&](std::size_t at) {
    return at < bytes.size() && std::isalnum(static_cast<unsigned char>(bytes[at])) != 0;
  };
  for (auto at = word.size() < 2 ? std::string::npos : bytes.find(word); at != std::string::npos;
       at = bytes.find(word, at + 1)) {
    if (joins(at - 1) || joins(at + word.size())) continue;
    bytes.replace(at, word.size(), by);
    at += by.size() - 1;
    masked_.insert(kind);
  }
}

std::string Mask::code(std::string bytes) {
  static const Pattern well_known(
      R"(()\b(gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[A-Za-z0-9_-]{16,}|hf_[A-Za-z0-9]{20,}|sk-[A-Za-z0-9_-]{20,}|)"
      R"(A[KS]IA[A-Z0-9]{16}|xox[abprs]-[A-Za-z0-9-]{10,}|AIza[A-Za-z0-9_-]{30,}|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]{16,}))");
  static const Pattern private_key(R"((-----BEGIN [A-Z ]*PRIVATE KEY-----)(\s|[A-Za-z0-9+/=:,\\])+)");
  static const Pattern in_address(R"((://)[^/[:space:]]+(@))");
  static const Pattern in_channel(R"((://[^/[:space:]]+/t/)[^/[:space:]]+)");
  static const Pattern quoted(
      fmt::format(R"(({}{}["']?\]?( *[=:] *| +)["'])[^"'$]{{4,}})", sure_words, suffix), any_case);
  static const Pattern quoted_code(
      fmt::format(R"(({}{}["']?\]? *[=:] *["'])[A-Za-z0-9_./+-]*[0-9][A-Za-z0-9_./+=-]{{7,}})", likely_words,
                  suffix),
      any_case);
  static const Pattern exported(
      R"((^[[:space:]]*(export +)?[A-Z_]*(TOKEN|SECRET|PASSW(OR)?D|_KEY|_PWD)(_[A-Z_]*)?=)[^"'$([:space:]]{4,})");
  static const Pattern other_home(R"(()/(home|Users)/[A-Za-z0-9._-]+)");

  const std::string original = bytes;
  for (const auto& secret : secrets_) boost::replace_all(bytes, secret, hidden);
  for (const Pattern* pattern :
       {&well_known, &private_key, &in_address, &in_channel, &quoted, &quoted_code, &exported}) {
    bytes = pattern->replace(
        bytes, [&](const Words& found) { return found[1] + hidden + (pattern == &in_address ? "@" : ""); });
  }
  if (bytes != original) masked_.insert("secrets");

  replace_word(bytes, identity_.home, "~", "home folders");
  return other_home.replace(bytes, [&](const Words&) {
    masked_.insert("home folders");
    return "~";
  });
}

std::string Mask::settings(std::string bytes) {
  static const Pattern sure(
      fmt::format(
          R"((^[-[:space:]]*[A-Za-z0-9_.-]*{}{}[[:blank:]]*[=:][[:blank:]]*)[^"'$[{{[:space:]][^[:space:]]{{3,}})",
          sure_words, suffix),
      any_case);
  static const Pattern likely(
      fmt::format(R"((^[-[:space:]]*[A-Za-z0-9_.-]*{}[[:blank:]]*[=:][[:blank:]]*)[A-Za-z0-9_./+=-]{{12,}})",
                  likely_words),
      any_case);
  bytes = code(std::move(bytes));
  for (const Pattern* pattern : {&sure, &likely}) {
    bytes = pattern->replace(bytes, [&](const Words& found) {
      const std::string value = found[0].substr(found[1].size());
      const bool is_plain =
          std::ranges::count(Words{"true", "false", "null", "none"}, boost::to_lower_copy(value)) > 0 ||
          (pattern == &likely && value.find_first_of("0123456789") == std::string::npos);
      if (is_plain) return found[0];
      masked_.insert("secrets");
      return found[1] + hidden;
    });
  }
  return bytes;
}

std::string Mask::text(std::string bytes) {
  static const Pattern whole_line("((cookie|authorization): *).+", any_case);
  static const Pattern in_quotes(
      fmt::format(R"((({0}["']? *[=:] *|--[a-z_-]*{0} +)["'])[^"']+)", secret_name()), any_case);
  static const Pattern bare(
      fmt::format(R"(({0}["']? *[=:] *|--[a-z_-]*{0} +|--pwd +|bearer +)[^"'[:space:]&]{{4,}})",
                  secret_name()),
      any_case);
  bytes = code(std::move(bytes));
  for (const Pattern* pattern : {&whole_line, &in_quotes, &bare}) {
    bytes = pattern->replace(bytes, [&](const Words& found) {
      masked_.insert("secrets");
      return found[1] + hidden;
    });
  }
  for (const auto& [name, number] : nodes_) replace_word(bytes, name, number, "the names of nodes");
  if (identity_.host != "localhost") {
    replace_word(bytes, identity_.host, "[host]", "the host name");
    replace_word(bytes, identity_.host.substr(0, identity_.host.find('.')), "[host]", "the host name");
  }
  // These say nothing of who it is, and are also the names of folders and packages.
  if (std::ranges::count(Words{"root", "user", "dev", "test", "app"}, identity_.user) == 0)
    replace_word(bytes, identity_.user, "[user]", "the user name");
  return bytes;
}

std::string Mask::field(const std::string& bytes, const std::string& after) {
  if (bytes.empty()) return bytes;
  if (after == "text" || after == "script") return code(bytes);
  if (!names_secret(after) || (bytes.size() < 6 && to_number(bytes))) return text(bytes);
  masked_.insert("secrets");
  return hidden;
}

}  // namespace crashrate
