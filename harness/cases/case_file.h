#pragma once

#include <filesystem>
#include <vector>

#include "model/case.h"

namespace crashrate {

/// Every variant in a case file: the default one, then the others in the file's order.
/// Throws InputError, with the file and the line.
std::vector<Case> read_case_file(const std::filesystem::path& file);

}  // namespace crashrate
