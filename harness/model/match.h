#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/trial.h"

namespace crashrate {

enum class MatchKind : std::uint8_t { outcome, signal, signature, frame, text };
constexpr auto names(MatchKind /*tag*/) {
  return std::to_array<std::string_view>({"outcome", "signal", "signature", "frame", "text"});
}

/// One `KIND:VALUE` that selects trials.
struct Match {
  MatchKind kind = MatchKind::outcome;
  std::string value;
};

/// Throws InputError.
Match parse_match(std::string_view text);

std::string to_string(const Match& match);

/// Matches of one kind are alternatives, and every kind that is named must hold. None select nothing.
bool selects(std::span<const Match> matches, const TrialRecord& trial);

}  // namespace crashrate
