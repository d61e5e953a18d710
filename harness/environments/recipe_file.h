#pragma once

#include <filesystem>

#include "model/recipe.h"

namespace crashrate {

bool is_recipe_file(const std::filesystem::path& path);

/// Reads an environment.yml or a requirements.txt, as people write them and as `conda env export`,
/// `conda list --export` and `pip freeze` do. Throws InputError.
Recipe read_recipe(const std::filesystem::path& file);

}  // namespace crashrate
