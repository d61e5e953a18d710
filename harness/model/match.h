#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/trial.h"

namespace crashrate {

enum class MatchKind : std::uint8_t { outcome, signal, signature, frame, text, bug, exception };
constexpr auto names(MatchKind /*tag*/) {
  return std::to_array<std::string_view>(
      {"outcome", "signal", "signature", "frame", "text", "bug", "exception"});
}

/// One `KIND:VALUE` that selects trials.
struct Match {
  MatchKind kind = MatchKind::outcome;
  std::string value;
  std::string symptom;  ///< For a bug that a search follows: if set, a fault with another symptom is not it.
};

/// Throws InputError.
Match parse_match(std::string_view text);

std::string to_string(const Match& match);

/// Whether it can hold only for a trial that was traced.
bool needs_stack(const Match& match);

}  // namespace crashrate
