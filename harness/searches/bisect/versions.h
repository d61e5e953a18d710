#pragma once

#include "model/case.h"

// Each gives one case for each version, in order, with the version as its variant. They throw InputError.
namespace crashrate {

struct PackageRange {
  bool from_conda = false;
  std::string spec;
  Words fixed;  ///< Installed with every version.
  Words channels;
  bool prereleases = false;
};

/// Each installs one release, beside the fixed packages and those of the case's own environment file.
std::vector<Case> cases_for_releases(const Case& base, const PackageRange& range);

/// Puts the value in place of each {} in the case's command, parameters, variables and preloads.
std::vector<Case> cases_for_values(const Case& base, const Words& values);

/// A venv, conda prefix or libtorch is activated. Any other folder goes first on the library path.
std::vector<Case> cases_for_folders(const Case& base, const Words& folders);

}  // namespace crashrate
