#pragma once

#include <span>
#include <string_view>

#include "model/case.h"

namespace crashrate {

/// The values given for one setting, as text.
struct Given {
  Strings values;  ///< Exactly one unless the setting is a list or a table.
  fs::path base;   ///< What a relative path is relative to.

  [[nodiscard]] const std::string& one() const { return values.at(0); }
};

/// One thing that can be said of a case. Case files and flags both go through it, so they cannot disagree.
struct Setting {
  enum class Shape : std::uint8_t {
    single,
    toggle,  ///< As a flag it takes no value.
    list,    ///< Replaces an earlier list.
    table,   ///< NAME=VALUE pairs, which join the earlier ones.
  };

  std::string_view key;
  Shape shape;
  void (*apply)(Case&, const Given&);  ///< Throws InputError.
  std::string_view flag;               ///< In CLI11's notation. Empty if only a case file can set it.
  std::string_view value_name;
  std::string_view help;
};

std::span<const Setting> settings();

/// Throws InputError for an unknown key.
const Setting& setting_named(std::string_view key);

/// Throws InputError.
std::int64_t whole_number(const std::string& text, std::int64_t least, std::int64_t most);

}  // namespace crashrate
