#pragma once

#include <functional>

#include "model/launch.h"

namespace crashrate {

/// Where a trial may have left files.
struct TrialFolders {
  fs::path working;
  fs::path tmp;  ///< Its private one.
  /// Where its writes to a folder really are, since a fence diverts them.
  std::function<fs::path(const fs::path&)> written_in;
};

/// Keeps a faulting trial's core and collected files, as far as the run's limit allows, and lists them in the
/// record.
void keep_files(const KeptFileRules& keeping, const TrialFolders& folders, TrialRecord& trial);

}  // namespace crashrate
