#pragma once

#include <deque>

#include "base/pattern.h"

namespace crashrate {

/// Keeps the lines of a trial's output that match an expression, in bounded memory.
class MatchingLines {
 public:
  static constexpr std::size_t most_first = 4000;
  static constexpr std::size_t most_last = 1000;

  explicit MatchingLines(const std::string& expression, std::size_t room = most_first)
      : pattern_(expression), room_(room) {}

  void add(std::string_view bytes);
  /// One line stands for those between the first and the last, and says how many they are.
  Strings finish() &&;

 private:
  void end_line();

  Pattern pattern_;
  std::size_t room_;  ///< For the first ones.
  std::string open_line_;
  bool has_returned_ = false;
  Strings first_;
  std::deque<std::string> last_;
  std::int64_t left_out_ = 0;
};

}  // namespace crashrate
