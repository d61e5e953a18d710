#pragma once

#include <map>
#include <unordered_set>

#include "model/run.h"

namespace crashrate {

/// The programs, libraries and project files that a run and its stages have used. A rate belongs to one
/// version of each, so this notices any other. A file that a trial has written is the workload's own to
/// change.
class CodeRecord {
 public:
  /// What is in `own_folders` may be built again by crashrate itself.
  explicit CodeRecord(std::vector<fs::path> own_folders) : own_folders_(std::move(own_folders)) {}

  /// Takes in digests from before, as in `ArmDetails::code`.
  void expect(const Variables& code);

  /// The files that are not as they were. Those that are gone are left for a trial to miss.
  Strings changed_files();

  /// From now on, what the trial wrote is the workload's own.
  void take_writes(const TrialRecord& trial);

  struct Use {
    Variables code;   ///< The digests of what the trial used.
    Strings changed;  ///< If there are any, it must not join the earlier trials.
  };
  /// If the trial's use of files was not watched, all of the arm's `code` is taken as used.
  Use take(const TrialRecord& trial, const Arm& arm);

  /// Adds what a trial used to the arm's `code`, and takes out what trials write. Returns whether that
  /// changed it.
  bool update_code(const Use& use, const TrialRecord& trial, Arm& arm) const;

 private:
  struct Version {
    std::string digest;
    std::string identity;  ///< Of a file that has that digest.
  };

  [[nodiscard]] bool is_output(const fs::path& path) const;

  /// `seen` is the identity that the file had when it was used.
  void look_at(const std::string& path, const std::string& seen, bool must_stay, Use& use);

  std::vector<fs::path> own_folders_;
  std::map<std::string, Version> versions_;
  std::unordered_set<std::string> outputs_;
};

/// Those of the arm's files that are no longer as its trials used them.
Strings changed_code(const Arm& arm);

}  // namespace crashrate
