#pragma once

#include "model/wrong_result.h"

// The rules of --check-output. docs/wrong-results.md gives the method.
namespace crashrate {

/// With fewer, an odd trial cannot be told from the usual ones.
inline constexpr std::int64_t fewest_to_learn_from = 3;

/// From the matching lines of each plain trial that passed. Fewer than half of them may be wrong.
UsualOutput learn_output(const std::vector<Strings>& trials);

/// A trial that is not `whole` has ended early, so it may lack lines.
std::optional<WrongLine> first_wrong_line(const UsualOutput& usual, const Strings& lines, bool is_whole);

bool is_among(const std::string& line, const UsualOutput& usual);

}  // namespace crashrate
