#pragma once

#include <set>

#include "model/launch.h"
#include "model/trial.h"
#include "os/folder_watch.h"

namespace crashrate {

/// Finds the files of the user's project that a trial read, and keeps copies for a bundle.
class UsedFileFinder {
 public:
  /// `scratch` holds the trials' private folders.
  explicit UsedFileFinder(const std::filesystem::path& scratch);

  void before_trial(const Launch& launch);

  /// Fills in the ending's `used`, unless it passed or its signature has been seen.
  void after_trial(const Launch& launch, TrialRecord& trial);

 private:
  os::FolderWatch watch_;
  std::set<std::pair<int, std::string>> seen_;  ///< Arms and signatures.
};

}  // namespace crashrate
