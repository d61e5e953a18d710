#pragma once

#include "model/recipe.h"
#include "provision/environment.h"

namespace crashrate {

/// Exactly what is installed, by name: read from conda's records and the packages' own metadata.
std::vector<Package> installed_packages(const Environment& environment, const PythonInfo& python);

/// The recipe that installs exactly these packages again.
Recipe recipe_for(const std::vector<Package>& packages);

}  // namespace crashrate
