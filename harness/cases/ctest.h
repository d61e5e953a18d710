#pragma once

#include "model/case.h"

namespace crashrate {

bool is_ctest_folder(const fs::path& folder);

/// A case for each test of a CMake build folder whose name has a match of `pattern`. Throws InputError.
std::vector<Case> ctest_cases(const fs::path& folder, const std::string& pattern = "");

}  // namespace crashrate
