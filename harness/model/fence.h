#pragma once

#include <optional>

#include "base/names.h"

namespace crashrate {

enum class FenceKind : std::uint8_t { namespaces, landlock };
constexpr auto names(FenceKind /*tag*/) {
  return std::to_array<std::string_view>({"namespaces", "landlock"});
}

/// Whether a case's trials run behind the fence, and how far it is opened.
struct Fencing {
  bool is_wanted = true;  ///< False after --no-fence.
  bool is_up = false;     ///< Set by whatever runs changed code.
  Strings writable;
  bool allows_network = false;
  bool fills_caches = false;      ///< The code is unchanged, so what it adds to a cache is kept.
  std::optional<FenceKind> kind;  ///< Without one, the first that works here.
};

/// The fence of one arm's trials.
struct FencePlan {
  FenceKind kind = FenceKind::namespaces;
  Strings writable;  ///< One that does not exist is really made, for later trials, once a trial has made it.
  bool allows_network = false;
  Strings project;       ///< Folders in which writes must seem to work, wherever they are.
  fs::path shown_file;   ///< Empty, or a file that a trial sees...
  fs::path shown_place;  ///< ...at this path, whatever is really there.
};

/// Something that a trial tried, and that the fence made fail.
struct Refusal {
  enum class Kind : std::uint8_t { write, connection, signal };

  Kind kind = Kind::write;
  std::string target;  ///< A path, an address, or a process's name.

  auto operator<=>(const Refusal&) const = default;
};
constexpr auto names(Refusal::Kind /*tag*/) {
  return std::to_array<std::string_view>({"write", "connection", "signal"});
}

/// No trial and no arm keeps more.
inline constexpr std::size_t most_refusals = 20;

}  // namespace crashrate
