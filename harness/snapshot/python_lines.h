#pragma once

#include <cstdint>
#include <string_view>

namespace crashrate {

/// The line of the instruction that is `position` bytes into a function, by its table of lines in the form of
/// Python 3.`minor`. 0 if it has none.
int python_line(int minor, std::string_view table, int first_line, std::int64_t position);

}  // namespace crashrate
