#pragma once

#include <set>

#include "base/text.h"
#include "evidence/secrets.h"
#include "model/serial.h"

namespace crashrate {

/// Whose traces to remove.
struct Identity {
  std::string home;
  std::string user;
  std::string host;
  Variables variables;  ///< The values of those with a secret's name are masked wherever they appear.
};

Identity own_identity();

class Mask {
 public:
  explicit Mask(Identity identity, MaskChoice choice = {});

  /// Its value, if the name is a secret's, is masked from now on.
  void learn(const std::string& name, const std::string& value);

  /// The same for each name of the user's choice that the file gives a value to. The name itself then stays.
  void learn_from(std::string_view file, TextKind kind);

  /// A cluster's node gets a number, which from now on stands for it wherever it appears.
  std::string node(const std::string& name);

  /// From now on, paths in `text` that lie in this folder are relative to it.
  void start_paths_at(const std::string& folder) { folders_.insert(folder); }

  std::string text(std::string bytes);

  /// Masks only what is surely private, since a name such as `token` is common in code.
  std::string code(std::string bytes);

  /// The same, and also the values without quotes that a file of settings has.
  std::string settings(std::string bytes);

  /// Masks every text in one of the model's values.
  template <typename T>
  T all(const T& value) {
    return map_texts(
        value, [this](const std::string& bytes, const std::string& after) { return field(bytes, after); });
  }

  /// Whether the bytes hold the value of a secret that it has learnt.
  [[nodiscard]] bool knows_secret_in(std::string_view bytes) const;

  /// The kinds of thing that have been masked so far.
  [[nodiscard]] Words masked() const { return {masked_.begin(), masked_.end()}; }

 private:
  std::string field(const std::string& bytes, const std::string& after);
  void replace_word(std::string& bytes, const std::string& word, std::string_view by, const char* kind);

  std::string without_secrets(std::string bytes, TextKind kind);
  [[nodiscard]] bool hides(const std::string& name, const std::string& value) const;

  Identity identity_;
  MaskChoice choice_;
  std::set<std::string, std::greater<>> secrets_;  ///< One that starts with another comes first.
  std::set<std::string>
      names_;  ///< Of variables, parameters and flags. Where the user names one, its value is meant.
  std::set<std::string, std::greater<>> folders_;
  Variables nodes_;
  std::set<std::string> masked_;
};

}  // namespace crashrate
