#pragma once

#include "privacy/mask.h"
#include "store/store.h"

namespace crashrate {

/// A mask that knows the secrets in all that the run was given: its flags, variables and sources, and the
/// files that its trials read. A reduced script may have a secret without its name, so a stage's mask learns
/// from the run that it is part of, and from the other stages.
Mask mask_for(const Store& store, const Run& run, const MaskChoice& choice = {});

/// Masked copies, which leave out the sources.
Arm masked(Arm arm, Mask& mask);
Run masked(Run run, Mask& mask);

}  // namespace crashrate
