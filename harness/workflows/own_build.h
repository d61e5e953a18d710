// "Is it fixed?" is a question about the maintainer's code, so that takes the place of a bundle's copy.
#pragma once

#include "evidence/bundle.h"

namespace crashrate {

/// The bundle's packages and binaries, by the names that a maintainer knows.
Strings code_brought_by(const OpenedBundle& bundle);

/// For a bundle that has been unpacked into `place` for the plan's case. It puts the working folder's
/// repository in the place of the bundle's copy, or the packages of the case's environment, and says in the
/// plan which it did.
void use_own_code(const OpenedBundle& bundle, const fs::path& place, const Dialogue& dialogue,
                  ReplayPlan& plan);

}  // namespace crashrate
