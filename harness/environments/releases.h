#pragma once

#include "model/packages.h"

namespace crashrate {

struct Releases {
  std::string name;
  Strings versions;     ///< Oldest first.
  std::string channel;  ///< The one that a conda spec names, if any.
  std::string build;    ///< Likewise.
};

/// The releases that a requirement such as "torch>=2.5,<2.9" allows, for the requirements' Python and
/// indexes, without yanked ones. Both throw InputError for an unknown package or under two releases, and
/// Error if the index is down.
Releases pip_releases(const std::string& spec, const Requirements& base, bool prereleases);

Releases conda_releases(const std::string& spec, Requirements base, bool prereleases);

/// conda's order of versions: numbers by value, with 1.0rc1 before 1.0, and that before 1.0.post1.
bool is_older(const std::string& a, const std::string& b);

}  // namespace crashrate
