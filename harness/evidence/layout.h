#pragma once

#include <set>

#include "base/text.h"

namespace crashrate {

/// Gives a workload's files their places under one folder, as they lie to each other on this machine.
class Layout {
 public:
  /// `folder` is where the workload runs, and `written` the folders that it writes into. It holds `top`,
  /// unless that is empty.
  Layout(const std::set<fs::path>& files, const fs::path& folder, const Strings& written, fs::path home,
         const fs::path& top);

  [[nodiscard]] std::string place_of(const fs::path& file) const;

  /// The place of the folder to run in.
  [[nodiscard]] std::string directory() const { return directory_; }

  /// Where a project's top is among the places, and where their own top is in the project. One of the two is
  /// ".".
  [[nodiscard]] std::pair<std::string, std::string> relation_to(const fs::path& top) const;

  /// How the workload names the file from there.
  [[nodiscard]] std::string name_of(const fs::path& file) const;

  /// Whether it is one of the files, or a folder that holds one.
  [[nodiscard]] bool has(const fs::path& path) const { return known_.contains(path); }

  /// Puts names in place of the whole paths of those.
  [[nodiscard]] std::string with_names(std::string text) const;

  /// Where the files of packages go that were installed from a folder.
  static constexpr auto packages_folder = "local-packages";

 private:
  [[nodiscard]] fs::path without_user(const fs::path& path) const;

  fs::path home_;
  fs::path root_;
  std::string directory_ = ".";
  std::set<std::string, std::greater<>> known_;  ///< A path comes before the folders that hold it.
  Strings written_;
};

}  // namespace crashrate
