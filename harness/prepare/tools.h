#pragma once

#include <filesystem>
#include <optional>

#include "base/text.h"

// Programs that crashrate uses where they are installed.
namespace crashrate {

std::optional<std::filesystem::path> find_compute_sanitizer(const Variables& variables);
std::optional<std::filesystem::path> find_py_spy(const Variables& variables);

}  // namespace crashrate
