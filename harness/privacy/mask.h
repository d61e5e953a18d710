#pragma once

#include <set>

#include "model/serial.h"
#include "model/trial.h"
#include "privacy/secrets.h"

namespace crashrate {

/// Whose traces to remove.
struct Identity {
  std::string home;
  std::string user;
  std::string host;
  Variables variables;  ///< The values of those with a secret's name are masked wherever they appear.
};

Identity own_identity();

/// Removes secrets and the user's traces from texts. It finds a secret by its name or its form, and also
/// where it stands alone, if it has learnt the value from a place where it had a name.
class Mask final : public TextVisitor {
 public:
  explicit Mask(Identity identity, MaskChoice choice = {});

  /// One that leaves paths and the names of users and machines, for a file that programs read.
  [[nodiscard]] Mask for_secrets_only() const;
  [[nodiscard]] bool hides_identity() const { return hides_identity_; }

  /// Its value, if the name is a secret's, is masked from now on.
  void learn(const std::string& name, const std::string& value);
  /// Learns each secret that the file gives a name to.
  void learn_from_file(const std::string& path, const std::string& bytes);
  /// Learns the secrets in one of the model's values.
  template <typename T>
  void learn_from(const T& value) {
    Learner learner(*this);
    visited(value, learner);
  }

  /// A cluster's node gets a number, which from now on stands for it wherever it appears.
  std::string node(const std::string& name);

  /// Learns the users and the nodes that a job's output names, since it may be from another machine.
  void learn_identities(const std::string& output);

  /// From now on, `text` gives this file by its name alone.
  void shorten(const fs::path& file) { short_names_[file] = file.filename(); }

  /// And the files in this folder by their paths from there.
  void shorten_all_in(const fs::path& folder) { short_names_[folder / ""] = ""; }

  std::string text(std::string bytes);
  /// Masks only what is surely private, since a name such as `token` is common in code. A notebook is masked
  /// cell by cell.
  std::string code(std::string bytes);
  /// As code, or as settings, whose values have no quotes, as its name says.
  std::string file(const std::string& path, std::string bytes);

  /// Masks every text in one of the model's values.
  template <typename T>
  T all(T value) {
    return visited(std::move(value), *this);
  }
  void visit_prose(std::string& bytes) override { bytes = text(std::move(bytes)); }
  void visit_code(std::string& bytes) override { bytes = code(std::move(bytes)); }
  void visit_value(const std::string& name, std::string& value) override;

  /// Whether the bytes hold the value of a secret that it has learnt.
  [[nodiscard]] bool knows_secret_in(std::string_view bytes) const;

  /// The kinds of thing that have been masked so far.
  [[nodiscard]] Strings masked() const { return {masked_.begin(), masked_.end()}; }

 private:
  class Learner final : public TextVisitor {
   public:
    explicit Learner(Mask& mask) : mask_(mask) {}
    void visit_prose(std::string& text) override { mask_.learn_from_text(text, TextKind::output); }
    void visit_code(std::string& text) override { mask_.learn_from_text(text, TextKind::code); }
    void visit_value(const std::string& name, std::string& value) override;

   private:
    Mask& mask_;
  };

  void learn_from_text(const std::string& bytes, TextKind kind);
  void remember(const std::string& secret, bool is_distinct);
  void replace_word(std::string& bytes, const std::string& word, std::string_view by, const char* kind);
  void hide_learnt(std::string& bytes, TextKind kind);
  std::string without_secrets(std::string bytes, TextKind kind);
  std::string without_homes(std::string bytes);
  [[nodiscard]] bool hides(const std::string& name, const std::string& value) const;

  Identity identity_;
  MaskChoice choice_;
  bool hides_identity_ = true;
  std::set<std::string, std::greater<>> secrets_;  ///< One that starts with another comes first.
  /// Secrets such as "postgres", which may also be a name in code. There they are masked only in quotes.
  std::set<std::string> plain_secrets_;
  /// Of variables, parameters and flags. Where the user names one, its value is meant.
  std::set<std::string> names_;
  Variables nodes_;
  Variables short_names_;
  std::set<std::string> masked_;
};

/// Hides these in what the trial printed and in the commands that it ran. Paths stay, to be opened later.
void hide_in_output(const Strings& secrets, TrialRecord& trial);
void hide_values(std::string& bytes, const Strings& secrets);

}  // namespace crashrate
