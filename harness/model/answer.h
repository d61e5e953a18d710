#pragma once

#include <optional>
#include <vector>

#include "model/case.h"

// What the searching commands are asked, and what they answer.
namespace crashrate {

/// All that is needed to start a campaign again.
struct Plan {
  std::vector<Case> cases;
  std::optional<std::int64_t> cap;  ///< The user's -n, where that limits a search.
  bool no_skips = false;
  bool reduce_preloads = false;  ///< Rather than imports.
  std::filesystem::path output;
};

enum class Contrast : std::uint8_t { inconclusive, a_worse, b_worse, no_difference_shown };
constexpr auto names(Contrast /*tag*/) {
  return std::to_array<std::string_view>({"inconclusive", "a-worse", "b-worse", "no-difference-shown"});
}

/// Arm A against arm B, over pairs of trials.
struct Pairing {
  int a = 0;
  int b = 0;
  Contrast verdict = Contrast::inconclusive;
  std::int64_t pairs = 0;
  std::int64_t only_a = 0;  ///< Pairs in which A alone faulted.
  std::int64_t only_b = 0;
  std::int64_t set_aside = 0;  ///< Further pairs, in which a trial neither passed nor was the fault.
};

struct Reduction {
  Words items;
  bool conclusive = false;
  std::string reason;  ///< Why not.
  Words minimal;       ///< If it is not conclusive, the smallest that was seen to fault.
  Words unproven;      ///< Those of `minimal` without which the rest could not be run.
  std::optional<bool> order_matters;
  Words clean_order;
  std::string signature;
  std::int64_t passes = 0;  ///< That a set needed to be called clean.
  std::string script;
  std::filesystem::path script_file;
};

struct Answer {
  bool finished = false;
  std::vector<Pairing> pairings;
  std::optional<Reduction> reduction;
};

}  // namespace crashrate
