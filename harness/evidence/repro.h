#pragma once

#include "model/run.h"
#include "privacy/mask.h"

namespace crashrate {

struct LeftOut {
  std::string path;
  std::string reason;
};

/// What the user adds to the files that a trial was seen to use, or takes from them.
struct FileChoice {
  Strings include;  ///< Shell patterns, from the current folder.
  Strings exclude;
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
};

inline bool is_binary(std::string_view bytes) {
  return bytes.find('\0') != std::string_view::npos;
}

/// `used` is what one of the arm's trials read, of which `copies` is the folder. Throws InputError for a
/// pattern that matches nothing.
Repro make_repro(const Arm& arm, const std::optional<UsedFiles>& used, const fs::path& copies,
                 const FileChoice& choice, Mask& mask);

}  // namespace crashrate
