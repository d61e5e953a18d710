#pragma once

#include <filesystem>
#include <vector>

#include "os/fd.h"

namespace crashrate::os {

/// It needs Linux 5.13, with Landlock among its security modules.
bool has_landlock();

/// Rules under which a process can read anything, and change only these files and what is in these folders.
/// From Linux 6.12 it can also signal only processes that are under the same rules. Missing paths are
/// ignored.
Fd landlock_rules(const std::vector<std::filesystem::path>& writable);

}  // namespace crashrate::os
