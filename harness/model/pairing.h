#pragma once

#include <array>

#include "model/names.h"

namespace crashrate {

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

}  // namespace crashrate
