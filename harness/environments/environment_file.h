#pragma once

#include "model/packages.h"

namespace crashrate {

/// Whether it lists packages, or is the folder of a project that does.
bool is_environment_file(const fs::path& path);

/// Reads one, as people write them and as pip, uv and conda do. Throws InputError.
Requirements read_requirements(const fs::path& path);

/// Reads the table that `pip list` or `conda list` prints. Nothing if the text holds no such table.
std::optional<Requirements> read_package_table(const std::string& pasted);

/// Reads an environment file, or a project's folder. Throws InputError.
Requirements read_pyproject(const fs::path& file);
Requirements read_uv_lock(const fs::path& file);

/// Whether uv would install the project itself, besides its dependencies.
bool is_package(const fs::path& pyproject);

/// The pyproject.toml that uv needs beside a lock which has lost its own. Empty if it has one.
std::string stand_in_project(const fs::path& lock);

}  // namespace crashrate
