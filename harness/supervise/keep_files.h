#pragma once

#include "model/launch.h"
#include "os/child.h"

namespace crashrate {

/// Keeps a faulting trial's core and collected files, as far as the run's limit allows, and lists them in the
/// record. `spawn` is how the trial was started, and `tmp` its private folder.
void keep_files(const KeptFileRules& keeping, const os::Spawn& spawn, const std::filesystem::path& tmp,
                TrialRecord& trial);

}  // namespace crashrate
