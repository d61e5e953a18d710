#include "privacy/mask.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "base/pattern.h"
#include "model/notebook.h"
#include "os/machine.h"
#include "os/variables.h"

namespace crashrate {
namespace {

/// Nothing unless it is a notebook of Python. In one, quotes and line ends are escaped, which would hide a
/// secret from the patterns.
std::optional<Strings> cells_in(std::string_view bytes) {
  try {
    const std::string text = plain_text(bytes);
    return holds_cells(text) ? std::optional(code_cells(text)) : std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

TextKind kind_of_file(const std::string& path, std::string_view bytes) {
  const Strings of_code{".py", ".ipynb", ".pyx", ".sh", ".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hpp"};
  const bool is_code = bytes.starts_with("#!") || contains(of_code, extension_of(path));
  return is_code ? TextKind::code : TextKind::settings;
}

/// Hides the secret, also where a text that was shortened ends in its start or starts with its end.
void hide_value(std::string& bytes, const std::string& secret) {
  boost::replace_all(bytes, secret, hidden_secret);
  if (!looks_random(secret)) return;
  const std::size_t end = bytes.size() - (bytes.ends_with("...") ? 3 : 0);
  for (std::size_t size = std::min(secret.size(), end); size >= shortest_distinct_secret; --size) {
    if (bytes.compare(end - size, size, secret, 0, size) != 0) continue;
    bytes.replace(end - size, size, hidden_secret);
    break;
  }
  for (std::size_t size = std::min(secret.size(), bytes.size()); size >= shortest_distinct_secret; --size) {
    if (!secret.ends_with(std::string_view(bytes).substr(0, size))) continue;
    bytes.replace(0, size, hidden_secret);
    break;
  }
}

}  // namespace

void hide_values(std::string& bytes, const Strings& secrets) {
  for (const auto& secret : secrets) hide_value(bytes, secret);
}

namespace {

using crashrate::hide_values;

void hide_values(Ending& ending, const Strings& secrets) {
  hide_values(ending.message, secrets);
  hide_values(ending.last_words, secrets);
  for (auto& process : ending.processes) {
    for (auto& word : process.command) hide_values(word, secrets);
  }
  for (auto& crash : ending.later) hide_values(crash, secrets);
}

}  // namespace

void hide_in_output(const Strings& secrets, TrialRecord& trial) {
  hide_values(trial.output.head, secrets);
  hide_values(trial.output.tail, secrets);
  hide_values(trial.ending, secrets);
}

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
  const auto lists = [&](const Strings& list) {
    return contains(list, name) || contains(list, without_dashes(name));
  };
  return !lists(choice_.keep) && !contains(choice_.keep, value) &&
         (lists(choice_.mask) || is_secret(name, value));
}

Mask Mask::for_secrets_only() const {
  Mask other = *this;
  other.hides_identity_ = false;
  return other;
}

void Mask::remember(const std::string& secret, bool is_distinct) {
  // Masking a value such as "1" or "on" would only garble the report.
  constexpr std::size_t shortest = 4;
  if (secret.size() < shortest) return;
  if (!is_distinct || secret.size() < shortest_distinct_secret) {
    plain_secrets_.insert(secret);
    return;
  }
  // As it is, and as it stands in JSON or in Python's quotes.
  const std::string quoted = to_text(nlohmann::json(secret));
  secrets_.insert(
      {secret, quoted.substr(1, quoted.size() - 2), boost::replace_all_copy(secret, "\\", "\\\\")});
}

void Mask::learn(const std::string& name, const std::string& value) {
  names_.insert({name, std::string(without_dashes(name))});
  if (hides(name, value)) remember(value, true);
}

void Mask::learn_from_text(const std::string& bytes, TextKind kind) {
  const auto cells = kind == TextKind::code ? cells_in(bytes) : std::nullopt;
  const std::string text = cells ? join(*cells, "\n") : bytes;
  for (const auto& [name, value] : named_secrets(text, kind, choice_)) {
    if (contains(choice_.mask, name)) {
      learn(std::string(name), std::string(value));
    } else if (kind != TextKind::output || looks_random(value)) {
      // Output says such things as "password: incorrect".
      constexpr std::size_t longest_usual_word = 9;
      remember(std::string(value),
               value.size() > longest_usual_word || !std::ranges::all_of(value, boost::is_alpha()));
    }
  }
}

void Mask::learn_from_file(const std::string& path, const std::string& bytes) {
  learn_from_text(bytes, kind_of_file(path, bytes));
  if (!is_named_for_secrets(path)) return;
  // There a secret needs no name.
  for (const auto& word : split(bytes, " \t\r\n'\"=,")) {
    if (looks_random(word) && !contains(word, "/") && !contains(choice_.keep, word)) remember(word, true);
  }
}

void Mask::Learner::visit_value(const std::string& name, std::string& value) {
  mask_.learn(name, value);
  // It may be NAME=VALUE, or a line for a shell with several of those.
  for (const auto& piece : concat({{value}, split(value, " \t\n;")})) {
    if (const auto equals = piece.find('='); equals != std::string::npos && equals > 0)
      mask_.learn(piece.substr(0, equals), piece.substr(equals + 1));
  }
  mask_.learn_from_text(value, TextKind::code);
}

bool Mask::knows_secret_in(std::string_view bytes) const {
  return std::ranges::any_of(secrets_, [&](const std::string& secret) { return contains(bytes, secret); });
}

std::string Mask::node(const std::string& name) {
  return name.empty() || !hides_identity_
             ? name
             : nodes_.try_emplace(name, fmt::format("[node {}]", nodes_.size() + 1)).first->second;
}

void Mask::learn_identities(const std::string& output) {
  static const Pattern user(R"((?:/home/|/Users/|\\Users\\)([A-Za-z][A-Za-z0-9._-]{2,})[/\\])");
  // As torchrun, srun, slurmstepd, mpirun, NCCL and a shell's prompt print them.
  static const Pattern host(
      R"((?:^ *host +: |error: (?:\*\*\* .* ON )?|on node |^|[a-z]@)([A-Za-z][A-Za-z0-9.-]+)(?:$|: tasks? [0-9]| CANCELLED| exited|:[0-9]+:[0-9]+ \[[0-9]+\] NCCL|:[~/]))");
  static const Pattern is_of_host(
      R"(^ *host +: |: tasks? [0-9]|CANCELLED AT|on node |\] NCCL |[a-z]@.*[$#] )");
  for (const auto& line : hides_identity_ ? split(output, "\r\n") : Strings{}) {
    if (const std::string name = user.extract(line); !name.empty()) nodes_.try_emplace(name, "[user]");
    if (is_of_host.found_in(line)) node(host.extract(line));
  }
}

void Mask::replace_word(std::string& bytes, const std::string& word, std::string_view by, const char* kind) {
  if (contains(choice_.keep, word)) return;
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

void Mask::hide_learnt(std::string& bytes, TextKind kind) {
  for (const auto& secret : secrets_) hide_value(bytes, secret);
  if (plain_secrets_.empty()) return;
  const auto without_words = [&](std::string text) {
    for (const auto& secret : plain_secrets_) replace_word(text, secret, hidden_secret, "secrets");
    return text;
  };
  // In code, the same word outside a string is a name.
  static const Pattern string("\"[^\"\n]*\"|'[^'\n]*'");
  bytes = kind == TextKind::code
              ? string.replace(bytes, [&](const Strings& found) { return without_words(found[0]); })
              : without_words(std::move(bytes));
}

std::string Mask::without_secrets(std::string bytes, TextKind kind) {
  static const Pattern well_known(
      R"(()\b(gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[A-Za-z0-9_-]{16,}|hf_[A-Za-z0-9]{20,}|sk-[A-Za-z0-9_-]{20,}|)"
      R"(A[KS]IA[A-Z0-9]{16}|xox[abprs]-[A-Za-z0-9-]{10,}|AIza[A-Za-z0-9_-]{30,}|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]{16,}))");
  static const Pattern private_key(R"((-----BEGIN [A-Z ]*PRIVATE KEY-----)(\s|[A-Za-z0-9+/=:,\\])+)");
  static const Pattern in_address(R"((://)[^/[:space:]]+(@))");
  static const Pattern in_channel(R"((://[^/[:space:]]+/t/)[^/[:space:]]+)");
  static const Pattern signed_address(
      R"((?i)([?&](sig|signature|x-amz-signature|x-goog-signature)=)[^&"'[:space:]]+)");
  static const Pattern login(
      R"((\b(curl|wget)\b[^|;&]*[ '"](-u|--user|--proxy-user)[ =,'"]*)[^:'"[:space:]]+:[^'"$[:space:]]+)");
  static const Pattern login_pair(R"((([Aa]uth|auth *= *)\( *['"][^'"]*['"] *, *['"])[^'"]+)");
  static const Pattern bearer(R"((\b(Bearer|Basic) +)[A-Za-z0-9._~+/=-]*[0-9=][A-Za-z0-9._~+/=-]*)");

  const std::string original = bytes;
  hide_learnt(bytes, kind);
  for (const Pattern* pattern :
       {&well_known, &private_key, &in_address, &in_channel, &signed_address, &login, &login_pair, &bearer}) {
    bytes = pattern->replace(bytes, [&](const Strings& found) {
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
  return hides_identity_ ? without_homes(std::move(bytes)) : bytes;
}

std::string Mask::without_homes(std::string bytes) {
  static const Pattern other_home(R"((^|[^A-Za-z0-9_.~}-])/(home|Users)/[A-Za-z0-9._-]+)");
  replace_word(bytes, identity_.home, "~", "home folders");
  return other_home.replace(bytes, [&](const Strings& found) {
    if (contains(choice_.keep, found[0].substr(found[1].size()))) return found[0];
    masked_.insert("home folders");
    return found[1] + "~";
  });
}

std::string Mask::code(std::string bytes) {
  auto cells = cells_in(bytes);
  if (!cells) return without_secrets(std::move(bytes), TextKind::code);
  for (auto& cell : *cells) cell = without_secrets(std::move(cell), TextKind::code);
  return notebook_of(*cells, cells_that_may_raise(plain_text(bytes)));
}

std::string Mask::file(const std::string& path, std::string bytes) {
  const TextKind kind = kind_of_file(path, bytes);
  return kind == TextKind::code ? code(std::move(bytes)) : without_secrets(std::move(bytes), kind);
}

std::string Mask::text(std::string bytes) {
  // Colours can stand between a name and its value. A stored message has them spelled out.
  static const Pattern colour("(\x1b|\\\\x1b|\\\\u001b|\\\\033)\\[[0-9;]*m");
  static const Pattern whole_line("(?i)((cookie|authorization): *).+");
  bytes = whole_line.replace(colour.replace(bytes, ""), [&](const Strings& found) {
    masked_.insert("secrets");
    return found[1] + std::string(hidden_secret);
  });
  for (const auto& [path, name] : short_names_) boost::replace_all(bytes, path, name);
  bytes = without_secrets(std::move(bytes), TextKind::output);
  if (!hides_identity_) return bytes;
  for (const auto& [name, number] : nodes_)
    replace_word(bytes, name, number, number == "[user]" ? "the user name" : "the names of nodes");
  if (identity_.host != "localhost") {
    replace_word(bytes, identity_.host, "[host]", "the host name");
    replace_word(bytes, identity_.host.substr(0, identity_.host.find('.')), "[host]", "the host name");
  }
  // These say nothing of who it is, and are also the names of folders and packages.
  if (!contains(Strings{"root", "user", "dev", "test", "app"}, identity_.user))
    replace_word(bytes, identity_.user, "[user]", "the user name");
  return bytes;
}

void Mask::visit_value(const std::string& name, std::string& value) {
  if (value.empty() || !hides(name, value)) {
    visit_prose(value);
    return;
  }
  masked_.insert("secrets");
  value = hidden_secret;
}

}  // namespace crashrate
