#pragma once

#include "campaign/campaign.h"

namespace crashrate {

struct Verification {
  bool showed = false;
  std::string checked;         ///< Where it was replayed, as a phrase that follows "in an empty folder".
  std::string instead;         ///< What happened, if the bug did not show.
  bool used_binaries = false;  ///< Its build failed.
};

struct Verifier {
  const World& world;
  Listener& listener;
  Dialogue dialogue;  ///< For installing the bundle's packages. Its `ask` may throw Unavailable.
  double confidence = 0;
  std::optional<Seconds> budget;
};

/// Replays the bundle as a stranger would: in an empty folder, with the packages that it lists, and without
/// the user's variables. It does not count if a trial reads the user's own files. Where the packages cannot
/// be installed, it uses the environment of the arm that the bundle was made of.
Verification verify_bundle(const fs::path& zip, const Arm& arm, const Verifier& verifier);

}  // namespace crashrate
