#include "evidence/mask.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/erase.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "base/pattern.h"
#include "os/machine.h"
#include "os/variables.h"

namespace crashrate {
Identity own_identity() {
  const Variables variables = os::current_variables();
  const std::string user = os::lookup(variables, "USER");
  return {os::lookup(variables, "HOME"), user.empty() ? os::user_name() : user, os::host_name(), variables};
}

Mask::Mask(Identity identity, MaskChoice choice)
    : identity_(std::move(identity)), choice_(std::move(choice)) {
  std::erase(choice_.mask, "");
  for (const auto& [name, value] : identity_.variables) learn(name, value);
  while (identity_.home.ends_with('/')) identity_.home.pop_back();
}

bool Mask::hides(const std::string& name, const std::string& value) const {
  const auto lists = [&](const Words& list) {
    return std::ranges::count(list, name) +
               std::ranges::count(list, name.substr(std::min(name.find_first_not_of('-'), name.size()))) >
           0;
  };
  return !lists(choice_.keep) && std::ranges::count(choice_.keep, value) == 0 &&
         (lists(choice_.mask) || is_secret(name, value));
}

void Mask::learn(const std::string& name, const std::string& value) {
  names_.insert({name, name.substr(std::min(name.find_first_not_of('-'), name.size()))});
  // Masking a value such as "1" everywhere would only garble the report.
  if (value.size() >= 6 && hides(name, value)) secrets_.insert(value);
}

void Mask::learn_from(std::string_view file, TextKind kind) {
  if (choice_.mask.empty()) return;
  for (const auto& [name, value] : named_secrets(file, kind, choice_)) {
    if (std::ranges::count(choice_.mask, name) > 0) learn(std::string(name), std::string(value));
  }
}

bool Mask::knows_secret_in(std::string_view bytes) const {
  return std::ranges::any_of(secrets_, [&](const std::string& secret) { return contains(bytes, secret); });
}

std::string Mask::node(const std::string& name) {
  return name.empty() ? name
                      : nodes_.try_emplace(name, fmt::format("[node {}]", nodes_.size() + 1)).first->second;
}

void Mask::replace_word(std::string& bytes, const std::string& word, std::string_view by, const char* kind) {
  if (std::ranges::count(choice_.keep, word) > 0) return;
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

std::string Mask::without_secrets(std::string bytes, TextKind kind) {
  static const Pattern well_known(
      R"(()\b(gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[A-Za-z0-9_-]{16,}|hf_[A-Za-z0-9]{20,}|sk-[A-Za-z0-9_-]{20,}|)"
      R"(A[KS]IA[A-Z0-9]{16}|xox[abprs]-[A-Za-z0-9-]{10,}|AIza[A-Za-z0-9_-]{30,}|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]{16,}))");
  static const Pattern private_key(R"((-----BEGIN [A-Z ]*PRIVATE KEY-----)(\s|[A-Za-z0-9+/=:,\\])+)");
  static const Pattern in_address(R"((://)[^/[:space:]]+(@))");
  static const Pattern in_channel(R"((://[^/[:space:]]+/t/)[^/[:space:]]+)");
  static const Pattern signed_address(
      R"(([?&](sig|signature|x-amz-signature|x-goog-signature)=)[^&"'[:space:]]+)",
      Pattern::Letters::any_case);
  static const Pattern login(
      R"((\b(curl|wget)\b[^|;&]*[ '"](-u|--user|--proxy-user)[ =,'"]*)[^:'"[:space:]]+:[^'"$[:space:]]+)");
  static const Pattern login_pair(R"((([Aa]uth|auth *= *)\( *['"][^'"]*['"] *, *['"])[^'"]+)");
  static const Pattern bearer(R"((\b(Bearer|Basic) +)[A-Za-z0-9._~+/=-]*[0-9=][A-Za-z0-9._~+/=-]*)");
  static const Pattern other_home(R"((^|[^A-Za-z0-9_.~}-])/(home|Users)/[A-Za-z0-9._-]+)");

  const std::string original = bytes;
  for (const auto& secret : secrets_) boost::replace_all(bytes, secret, hidden_secret);
  for (const Pattern* pattern :
       {&well_known, &private_key, &in_address, &in_channel, &signed_address, &login, &login_pair, &bearer}) {
    bytes = pattern->replace(bytes, [&](const Words& found) {
      if (std::ranges::any_of(choice_.keep, [&](const std::string& kept) {
            return found[0].substr(found[1].size()) == kept;
          }))
        return found[0];
      return fmt::format("{}{}{}", found[1], hidden_secret, pattern == &in_address ? "@" : "");
    });
  }
  bytes = without_named_secrets(bytes, kind, choice_);
  if (bytes != original) masked_.insert("secrets");
  for (const auto& chosen : choice_.mask) {
    if (!names_.contains(chosen)) replace_word(bytes, chosen, hidden_secret, "what you named");
  }

  replace_word(bytes, identity_.home, "~", "home folders");
  return other_home.replace(bytes, [&](const Words& found) {
    if (std::ranges::count(choice_.keep, found[0].substr(found[1].size())) > 0) return found[0];
    masked_.insert("home folders");
    return found[1] + "~";
  });
}

std::string Mask::code(std::string bytes) {
  return without_secrets(std::move(bytes), TextKind::code);
}

std::string Mask::settings(std::string bytes) {
  return without_secrets(std::move(bytes), TextKind::settings);
}

std::string Mask::text(std::string bytes) {
  // Colours can stand between a name and its value. A stored message has them spelled out.
  static const Pattern colour("(\x1b|\\\\x1b|\\\\u001b|\\\\033)\\[[0-9;]*m");
  static const Pattern whole_line("((cookie|authorization): *).+", Pattern::Letters::any_case);
  bytes = whole_line.replace(colour.replace(bytes, [](const Words&) { return ""; }), [&](const Words& found) {
    masked_.insert("secrets");
    return found[1] + std::string(hidden_secret);
  });
  for (const auto& folder : folders_) {
    boost::erase_all(bytes, folder + "/");
    boost::replace_all(bytes, folder, ".");
  }
  bytes = without_secrets(std::move(bytes), TextKind::output);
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
  if (!hides(after, bytes)) return text(bytes);
  masked_.insert("secrets");
  return std::string(hidden_secret);
}

}  // namespace crashrate
