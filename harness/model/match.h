#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/trial.h"

namespace crashrate {

enum class MatchKind : std::uint8_t { outcome, signal, signature, frame, text, bug };
constexpr auto names(MatchKind /*tag*/) {
  return std::to_array<std::string_view>({"outcome", "signal", "signature", "frame", "text", "bug"});
}

/// One `KIND:VALUE` that selects trials.
struct Match {
  MatchKind kind = MatchKind::outcome;
  std::string value;
};

/// Throws InputError.
Match parse_match(std::string_view text);

std::string to_string(const Match& match);

/// Whether it can hold only for a trial that was traced.
bool needs_stack(const Match& match);

/// Matches of one kind are alternatives, and every kind that is named must hold. None select nothing.
bool selects(std::span<const Match> matches, const Ending& ending, const Words& texts_seen);

/// Whether they select any of the trial's crashes.
bool selects(std::span<const Match> matches, const TrialRecord& trial);

}  // namespace crashrate
