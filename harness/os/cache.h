#pragma once

#include <functional>

#include "os/files.h"

namespace crashrate::os {

/// $CRASHRATE_CACHE, or crashrate's folder in the user's cache. It may not exist yet.
fs::path cache_root();

/// Makes and returns a folder of the cache.
fs::path cache_folder(const fs::path& name);

/// Returns a folder of the cache that `fill` has filled, in this call or an earlier one. The folder appears
/// whole or not at all, also when two processes fill it at once.
fs::path cache_entry(const fs::path& name, const std::function<void(const fs::path&)>& fill);

}  // namespace crashrate::os
