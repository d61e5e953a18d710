#pragma once

#include <optional>
#include <vector>

#include "explain/owner.h"
#include "model/run.h"

namespace crashrate {

/// The few installed packages that a reader must have to run the arm's workload, whose files are `sources`:
/// those that it imports or runs, and those on the fault's stack.
std::vector<Package> needed_packages(const Arm& arm, const std::vector<Source>& sources);

/// The package to look into: the one that is to blame, or none if the user is; else the one that a checker
/// names; else the one on the stack, unless that is only a victim; else the one package that the workload
/// imports.
std::optional<InstalledPackage> suspected_package(const Arm& arm, const Group& group,
                                                  const std::vector<Source>& sources);

}  // namespace crashrate
