#pragma once

#include "os/files.h"

// Single files that zstd, xz, gzip or bzip2 may have compressed.
namespace crashrate::os {

/// Its first bytes, or as many as can be read.
std::string unpacked_start(const fs::path& file, std::size_t size);

/// Writes a copy with holes in place of zeros. Returns why it ends early, if it does.
std::string unpack(const fs::path& file, const fs::path& copy);

}  // namespace crashrate::os
