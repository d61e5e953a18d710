#pragma once

#include "cli/options.h"
#include "evidence/bundle.h"

namespace crashrate {

/// The case that looks for a bundle's crash, and stops once it has an answer. It installs nothing.
Case case_to_replay(const BundledCase& replay);

/// Raises the fence, unless the user has turned it off or this machine has none.
void fence_if_possible(Case& spec);

/// What to install for it; nothing if the present environment has the same packages.
std::optional<Recipe> recipe_to_replay(const Reported& reported);

/// Replays the bundle in an empty folder, in the environment `prefix`. Returns what happened instead, if the
/// bug did not show.
std::string verify_bundle(const Invocation& invocation, const std::filesystem::path& zip,
                          const std::filesystem::path& prefix, const Fencing& fence,
                          std::optional<Seconds> budget = {});

}  // namespace crashrate
