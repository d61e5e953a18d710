#pragma once

#include <filesystem>

#include "store/sqlite.h"

namespace crashrate {

/// Brings a new or older database to this release's format. It refuses, and leaves untouched, a database of
/// a later release or of another program.
void migrate(const sqlite::Database& database, const std::filesystem::path& file);

}  // namespace crashrate
