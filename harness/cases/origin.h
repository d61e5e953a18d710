#pragma once

#include <string>

#include "base/text.h"

namespace crashrate {

/// Where a case file or a source is, in a form that is the same in every checkout of its project: relative to
/// the git repository that holds it, or else to the working folder if that does.
std::string origin_of(const fs::path& file);

}  // namespace crashrate
