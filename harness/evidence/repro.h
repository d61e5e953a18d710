#pragma once

#include "evidence/collect.h"
#include "model/run.h"
#include "privacy/mask.h"

namespace crashrate {

struct LeftOut {
  std::string path;
  std::string reason;
};

/// How a repro's files lie in the project that they came from.
struct ProjectPlace {
  std::string
      top;  ///< The project's top among them, or "." if they are only a part of it. Empty for no project.
  std::string part;  ///< Which part: their top, from the project's.
  Strings code;      ///< Those for which another version of the project has its own.
};

/// A workload with its files, masked and made to run in any folder.
struct Repro {
  /// Its paths start from the top of its files. Texts name files as seen from `directory`, which is empty if
  /// it needs no file but its source. `env` has the inherited settings too.
  Workload work;
  std::vector<Source> sources;  ///< Imports and preloads are written into Python.
  std::vector<Source> files;    ///< The others.
  Strings folders;              ///< That it writes into.
  std::vector<LeftOut> left_out;
  Strings doubts;  ///< Why there may be more that it needs.
  bool was_masked = false;
  ProjectPlace project;
  Strings of_project;  ///< Those of `files` that whoever has the project's commit has too.
  std::string build;   ///< Run from the project's top.
  bool has_sources_of_build = false;
  std::vector<Source> binaries;  ///< What the build made, if its sources are among `files`.
};

/// `used` is what one of the arm's trials read, of which `copies` is the folder. Throws InputError for a
/// pattern that matches nothing.
Repro make_repro(const Arm& given, const std::optional<UsedFiles>& used, const fs::path& copies,
                 const FileChoice& choice, Mask& mask);

}  // namespace crashrate
