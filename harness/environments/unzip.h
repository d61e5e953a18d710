#pragma once

#include <cstdint>

#include "base/text.h"

namespace crashrate {

struct ZipLimits {
  std::int64_t bytes = 0;  ///< After unpacking.
  std::int64_t entries = 0;
};

/// Unpacks a zip's plain files into an empty folder. Throws InputError for a zip that is damaged or beyond
/// the limits, or that holds a link or a path that leaves the folder.
void unzip(const fs::path& zip, const fs::path& folder, const ZipLimits& limits);

}  // namespace crashrate
