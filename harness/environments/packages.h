#pragma once

#include "environments/environment.h"
#include "model/conditions.h"

namespace crashrate {

/// Exactly what is installed, by name: read from conda's records and the packages' own metadata.
std::vector<Package> installed_packages(const Environment& environment, const PythonInfo& python);

/// The packages, with the address of each conda archive as its environment records it.
std::vector<Package> with_addresses(const Conditions& conditions);

/// The recipe that installs exactly these packages. With addresses, conda installs even a bad mix.
Recipe recipe_for(const std::vector<Package>& packages);

}  // namespace crashrate
