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

/// The first such report in some whole lines of output, by name, by number in CUDA's own words, as a kernel's
/// failed assertion, or as the exception of a GPU core dump.
std::optional<StickyError> find_sticky_error(std::string_view lines);

/// Whether they report an uncorrectable error of the GPU's memory or links, which no program causes.
bool reports_hardware_error(std::string_view lines);

}  // namespace crashrate
