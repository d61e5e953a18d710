#pragma once

#include "evidence/mask.h"
#include "report/dossier.h"
#include "store/store.h"

namespace crashrate {

/// The arm that shows the run's fault best: a search's answer, or else the one with the highest rate.
int best_subject(const Run& run);

/// A mask that also knows the secrets that were passed to the run.
Mask mask_for(const Run& run);

/// Everything in it has been through the mask. Where the subject's environment has torch, it runs
/// collect_env.
Dossier gather(const Store& store, RunKey key, const Run& run, int subject, Mask& mask);

}  // namespace crashrate
