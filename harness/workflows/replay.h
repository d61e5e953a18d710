#pragma once

#include "evidence/bundle.h"

namespace crashrate {

/// The case that looks for a bundle's crash, and stops once it has an answer. It installs nothing.
Case case_to_replay(const BundledCase& replay);

/// Raises the fence, unless the user has turned it off or this machine has none.
void fence_if_possible(Case& spec);

/// What to install for it; nothing if the present environment has the same packages.
std::optional<Requirements> requirements_to_replay(const Reported& reported);

/// Installs what the case asks for. If this machine cannot, the case gets the present environment instead.
void install_or_do_without(Case& spec, const Notify& notify);

struct Verification {
  bool showed = false;
  std::string instead;  ///< What happened, if the bug did not show.
};

/// Replays the bundle in an empty folder, in the environment and behind the fence of the arm that it was made
/// of.
Verification verify_bundle(const fs::path& zip, const Arm& arm, double confidence, const World& world,
                           Listener& listener, std::optional<Seconds> budget = {});

}  // namespace crashrate
