#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace crashrate {

/// A report of an error that leaves the CUDA context unusable.
struct StickyError {
  std::string name;  ///< The runtime's name for it, such as cudaErrorIllegalAddress.
  std::string line;
};

/// The first such report in some whole lines of output, by name, by number or in CUDA's own words.
std::optional<StickyError> find_sticky_error(std::string_view lines);

}  // namespace crashrate
