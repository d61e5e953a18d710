#pragma once
#include "base/text.h"

namespace crashrate {

/// What a file that crashrate writes for the user holds.
enum class OutputKind : std::uint8_t {
  json,
  junit,
  summary,  ///< It is added to, and not replaced.
  report,   ///< An issue, a page or a bundle.
};

/// Throws InputError unless the file can be written, and holds nothing or is an earlier output of that kind.
void require_replaceable(const fs::path& file, OutputKind kind);

/// Throws InputError unless the file can be written.
void require_writable(const fs::path& file);
/// For one that may have to be made. Its path is absolute.
void require_writable_folder(const fs::path& folder);

/// Whether writing it would lose anything. A pipe or a device holds nothing.
bool has_content(const fs::path& file);

}  // namespace crashrate
