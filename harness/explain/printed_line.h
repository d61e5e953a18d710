#pragma once

#include "base/text.h"

namespace crashrate {

struct PrintedNumber {
  double value = 0;
  double last_place = 1;    ///< What one in its last digit is worth.
  bool is_integer = false;  ///< It was printed as one.
};

/// A line of output, taken apart. Times, speeds, addresses, paths and spaces are in no part.
struct PrintedLine {
  explicit PrintedLine(std::string line);

  std::string text;
  std::string words;  ///< With a mark for each number.
  std::vector<PrintedNumber> numbers;
  /// All before its first fraction, or else before its last number, as "rank1step5loss".
  std::string label;
};

using PrintedLines = std::vector<PrintedLine>;

/// Ranks print in any order. This puts the lines in that of `model`, if their labels are the same. Those
/// with one label keep their order, or are paired by their numbers.
PrintedLines in_order_of(const PrintedLines& model, PrintedLines lines, bool by_values);

}  // namespace crashrate
