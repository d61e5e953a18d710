#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "model/case.h"
#include "model/trial.h"

namespace crashrate {

/// The files of the user's that a script was seen to use, to be laid out afresh for each candidate. A
/// candidate is their code with lines missing, so it must find copies.
class ProjectCopy {
 public:
  using Path = std::filesystem::path;

  /// `began` is when the first trial did. `large` is the folder for the one copy of each file that is too
  /// large to copy again and again.
  ProjectCopy(const Case& spec, const std::vector<TrialRecord>& trials, Seconds began, Path large);

  /// Fills the folder, whatever it held.
  void lay_out(const Path& folder) const;
  /// Adds an empty file or folder for each other that is beside those, since a script may list or check for
  /// them.
  void add_stand_ins(const Path& folder) const;
  [[nodiscard]] bool has_file_in(const Path& users_folder) const;
  /// Where one of the user's paths is in such a folder.
  [[nodiscard]] Path place_of(const Path& path, const Path& folder) const;

  [[nodiscard]] Words files() const { return {files_.begin(), files_.end()}; }
  /// Without those that a report leaves out, such as a module of secrets.
  [[nodiscard]] Words shareable_files() const { return {shareable_.begin(), shareable_.end()}; }
  [[nodiscard]] const Path& root() const { return root_; }

 private:
  void find_others(Seconds began);

  Path root_;
  Path large_;
  std::set<Path> files_;
  std::set<Path> shareable_;
  std::set<Path> folders_;
  std::vector<std::filesystem::directory_entry> others_;
};

}  // namespace crashrate
