#pragma once

#include "explain/cause.h"
#include "explain/owner.h"

namespace crashrate {

NAMED_ENUM(Party, unknown, user, package)

/// Whose mistake a fault is. Where it died is a fact; this is a claim, and is made only on evidence.
struct Blame {
  Party party = Party::unknown;
  std::string evidence;  ///< A sentence. For an unknown party: what keeps it open, if that is known.
  std::optional<InstalledPackage> package;
  std::optional<Location> line;  ///< The user's.
};

Blame blame_of(const Arm& arm, const Group& group);

}  // namespace crashrate
