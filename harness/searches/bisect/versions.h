#pragma once

#include "model/case.h"
#include "searches/bisect/bisect.h"

// Each gives one case for each version, in order, with the version as its variant. They throw InputError.
namespace crashrate {

struct PackageRange {
  bool from_conda = false;
  std::string spec;
  Strings fixed;  ///< Installed with every version.
  Strings channels;
  bool prereleases = false;
};

/// Each installs one release, beside the fixed packages and those of the case's own environment file.
std::vector<Case> cases_for_releases(const Case& base, const PackageRange& range);

/// Puts the value in place of each {} in the case's command, parameters, variables and preloads.
std::vector<Case> cases_for_values(const Case& base, const Strings& values);

/// A venv, conda prefix or libtorch is activated. Any other folder goes first on the library path.
std::vector<Case> cases_for_folders(const Case& base, const Strings& folders);

/// The case for the history's first commit and for its last. Throws InputError.
std::vector<Case> cases_for_commits(Case base, const GitHistory& history, const Notify& notify);

}  // namespace crashrate
