#pragma once

#include <set>
#include <unordered_set>

#include "fence/file_call.h"
#include "model/launch.h"
#include "model/trial.h"

namespace crashrate {

/// The paths that one trial's own processes gave to the kernel. They are resolved only if they are needed.
struct FileUses {
  explicit FileUses(const Launch& launch);

  const Strings& project;
  std::string bytecode_mirror;
  bool notes_modules;
  Variables identities;  ///< Of the project's files, as they were first opened.
  Strings read;          ///< In order, without those that it wrote first.
  Strings modules;       ///< The compiled ones that Python looked for, in order, if a footprint is wanted.
  std::set<std::string> written;  ///< Files.
  std::set<std::string> created;  ///< Folders and links.
  std::set<std::string> altered;  ///< What it removed, moved away or cut short.
  std::unordered_set<std::string> met;
  bool is_partial = false;

  void add(const FileCall& call);
};

/// Finds the files of the user's project that a trial read, and keeps copies for a bundle.
class UsedFileFinder {
 public:
  /// `scratch` holds the trials' private folders.
  explicit UsedFileFinder(fs::path scratch) : scratch_(std::move(scratch)) {}

  /// Fills in the trial's `touched`. Also the ending's `used`, unless it passed or its signature has been
  /// seen.
  void after_trial(const Launch& launch, const std::optional<FileUses>& uses, TrialRecord& trial);

 private:
  fs::path scratch_;
  std::map<int, std::unordered_set<std::string>>
      outside_;  ///< By arm, paths that it reads and that are not the project's.
  std::set<std::pair<int, std::string>> seen_;  ///< Arms and signatures.
};

}  // namespace crashrate
