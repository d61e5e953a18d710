// Which of the user's files a report gets.
#pragma once

#include <set>

#include "model/run.h"
#include "privacy/mask.h"

namespace crashrate {

/// What the user adds to the files that a trial was seen to use, or takes from them.
struct FileChoice {
  Strings include;  ///< Shell patterns, from the current folder.
  Strings exclude;
};

inline bool is_binary(std::string_view bytes) {
  return bytes.find('\0') != std::string_view::npos;
}

/// The files of a workload other than its sources, by their paths on this machine.
struct Collected {
  std::map<fs::path, std::string> files;
  std::map<fs::path, std::string> left_out;  ///< With the reason.
  std::set<fs::path> chosen;                 ///< By the user.
  std::set<fs::path> of_project;             ///< Those that whoever has the project's commit has too.
  std::set<fs::path> only_for_build;         ///< Those that no trial reads.
  std::set<fs::path> products;  ///< Those that the build makes. There are none unless its sources are here.
  bool builds = false;          ///< It has the sources of the build.
};

/// `spec` is the arm's case where it is built. `used` is what one of its trials read, of which `copies` is
/// the folder. Throws InputError for a pattern that matches nothing.
Collected collect(const Arm& arm, const Case& spec, const UsedFiles& used, const fs::path& copies,
                  const FileChoice& choice, Mask& mask);

}  // namespace crashrate
