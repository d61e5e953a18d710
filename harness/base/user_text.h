#pragma once

#include <optional>
#include <utility>

#include "base/text.h"

// The type of a field says whose text it holds, and so how it is masked before it leaves the machine. A plain
// string or path is taken for the user's prose, so a field that says nothing is never a leak.
namespace crashrate {

/// A `Base` that differs from it only in how it is masked.
template <typename Base, typename Tag>
struct Marked : Base {
  using Base::Base;
  Marked() = default;
  Marked(Base value) : Base(std::move(value)) {}
};

/// A source file or a notebook, where only what is surely a secret may be masked.
using UserCode = Marked<std::string, struct UserCodeTag>;
/// The words of a command, where a flag names the word after it.
using UserCommand = Marked<Strings, struct UserCommandTag>;
/// Environment variables, where the name tells whether the value is a secret.
using UserVariables = Marked<Variables, struct UserVariablesTag>;
/// Parameters, where the name is that of a flag, and tells whether the value is a secret.
using UserParams = Marked<Variables, struct UserParamsTag>;
/// Not the user's: the name or version of a function or a package, or an id. It is never masked.
using Identifier = Marked<std::string, struct IdentifierTag>;

/// Is shown each of the user's texts in a value, and may change it.
class TextVisitor {
 public:
  virtual ~TextVisitor() = default;

  virtual void visit_prose(std::string& text) = 0;
  virtual void visit_code(std::string& text) = 0;
  /// `name` is that of its variable or flag. It is empty for a word of a command that follows no flag.
  virtual void visit_value(const std::string& name, std::string& value) = 0;
};

// STORED_FIELDS adds one of these for each struct. A field of a type that has none does not compile.

template <typename T>
  requires(std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_null_pointer_v<T> ||
           std::is_same_v<T, Identifier> || requires { T::zero().count(); })
void visit_texts(T& /*value*/, TextVisitor& /*visitor*/) {}

inline void visit_texts(std::string& text, TextVisitor& visitor) {
  if (!text.empty()) visitor.visit_prose(text);
}

inline void visit_texts(fs::path& path, TextVisitor& visitor) {
  std::string text = path;
  visit_texts(text, visitor);
  path = text;
}

inline void visit_texts(UserCode& code, TextVisitor& visitor) {
  visitor.visit_code(code);
}

inline void visit_texts(UserCommand& words, TextVisitor& visitor) {
  for (std::string flag; auto& word : words)
    visitor.visit_value(std::exchange(flag, word.starts_with('-') ? word : ""), word);
}

inline void visit_texts(UserVariables& variables, TextVisitor& visitor) {
  for (auto& [name, value] : variables) visitor.visit_value(name, value);
}

inline void visit_texts(UserParams& params, TextVisitor& visitor) {
  for (auto& [name, value] : params) visitor.visit_value("--" + name, value);
}

/// Its keys may be paths.
inline void visit_texts(Variables& table, TextVisitor& visitor) {
  for (auto [key, text] : std::exchange(table, {})) {
    std::string own_key = key;
    visit_texts(own_key, visitor);
    visit_texts(text, visitor);
    table[own_key] = std::move(text);
  }
}

template <typename T>
void visit_texts(std::vector<T>& items, TextVisitor& visitor) {
  for (T& item : items) visit_texts(item, visitor);
}

template <typename T>
void visit_texts(std::optional<T>& value, TextVisitor& visitor) {
  if (value) visit_texts(*value, visitor);
}

template <typename T>
void visit_texts(std::map<int, T>& items, TextVisitor& visitor) {
  for (auto& [key, item] : items) visit_texts(item, visitor);
}

}  // namespace crashrate

template <typename Tag>
struct fmt::formatter<crashrate::Marked<std::string, Tag>> : fmt::formatter<std::string_view> {};
