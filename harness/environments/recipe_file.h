#pragma once

#include <filesystem>

#include "model/recipe.h"

namespace crashrate {

/// Whether it lists packages, or is the folder of a project that does.
bool is_recipe_file(const std::filesystem::path& path);

/// Reads one, as people write them and as pip, uv and conda do. Throws InputError.
Recipe read_recipe(const std::filesystem::path& path);

/// Reads the table that `pip list` or `conda list` prints. Nothing if the text holds no such table.
std::optional<Recipe> read_package_table(const std::string& text);

/// Both throw InputError.
Recipe read_pyproject(const std::filesystem::path& file);
Recipe read_uv_lock(const std::filesystem::path& file);

/// The pyproject.toml that uv needs beside a lock which has lost its own. Empty if it has one.
std::string stand_in_project(const std::filesystem::path& lock);

}  // namespace crashrate
