#include "snapshot/python_lines.h"

#include <algorithm>
#include <limits>

namespace crashrate {
namespace {

/// Pairs of a step in bytes and a step in lines. Before 3.10 the line changes after those bytes, and in 3.10
/// before them.
std::int64_t line_in_pairs(bool line_comes_first, std::string_view table, std::int64_t line,
                           std::int64_t position) {
  constexpr std::int8_t no_line = -128;
  for (std::int64_t end = 0; table.size() >= 2; table.remove_prefix(2)) {
    end += static_cast<std::uint8_t>(table[0]);
    const auto step = static_cast<std::int8_t>(table[1]);
    const bool has_none = line_comes_first && step == no_line;
    if (end > position && !line_comes_first) break;
    if (!has_none) line += step;
    if (end > position) return has_none ? 0 : line;
  }
  return line;
}

/// Six bits a byte, the lowest first, with the sign in the lowest of all.
std::int64_t signed_number(std::string_view bytes) {
  std::int64_t number = 0;
  for (std::size_t index = 0; index < std::min<std::size_t>(bytes.size(), 6); ++index) {
    number |= std::int64_t{bytes[index] & 63} << (6 * index);
    if ((bytes[index] & 64) == 0) break;
  }
  return (number & 1) != 0 ? -(number >> 1) : number >> 1;
}

/// Each entry starts with the only kind of byte that has its top bit set. That holds the entry's form, and
/// how many instructions it covers.
std::int64_t line_in_locations(std::string_view table, std::int64_t line, std::int64_t position) {
  constexpr int same_line = 10;  // 11 and 12 are one and two lines on.
  constexpr int with_number = 13;
  constexpr int no_line = 15;
  for (std::int64_t end = 0; !table.empty(); table.remove_prefix(1)) {
    const auto byte = static_cast<std::uint8_t>(table.front());
    if (byte < 128) continue;
    const int form = (byte >> 3) & 15;
    if (form > same_line && form < no_line)
      line += form < with_number ? form - same_line : signed_number(table.substr(1));
    end += std::int64_t{2} * ((byte & 7) + 1);
    if (end > position) return form == no_line ? 0 : line;
  }
  return 0;
}

}  // namespace

int python_line(int minor, std::string_view table, int first_line, std::int64_t position) {
  if (position < 0) return first_line;
  const std::int64_t line = minor >= 11 ? line_in_locations(table, first_line, position)
                                        : line_in_pairs(minor == 10, table, first_line, position);
  return static_cast<int>(std::clamp<std::int64_t>(line, 0, std::numeric_limits<int>::max()));
}

}  // namespace crashrate
