#pragma once

#include "cli/options.h"
#include "evidence/bundle.h"

namespace crashrate {

/// The case that looks for a bundle's crash, and stops once it has an answer. It installs nothing.
Case case_to_replay(const BundledCase& replay);

/// What to install for it; nothing if the present environment has the same packages.
std::optional<Recipe> recipe_to_replay(const Reported& reported);

/// Replays a bundle in an empty folder, with the packages of `prefix`. Returns whether its crash appeared.
bool verify_bundle(const Invocation& invocation, const std::filesystem::path& zip,
                   const std::filesystem::path& prefix);

}  // namespace crashrate
