#pragma once

#include <filesystem>
#include <map>

#include "model/library.h"

namespace crashrate {

/// Finds the version and the owning package of libraries, without loading them. It remembers each answer.
class Catalogue {
 public:
  std::vector<Library> identify(const Words& paths);
  Library identify(const std::string& path) { return identify(Words{path}).front(); }

  /// The libraries that a package has installed in a conda prefix or in a folder of Python packages.
  static Words libraries_of(const std::string& package, const std::vector<std::filesystem::path>& folders);

 private:
  struct Package {
    std::string name;
    std::string version;
    std::string manager;
  };
  using Owners = std::map<std::string, Package>;  ///< By the path of a library.

  std::optional<Package> owner_in_environment(const std::filesystem::path& file);
  static Owners wheel_owners(const std::filesystem::path& site_packages);
  static Owners conda_owners(const std::filesystem::path& prefix);
  static Owners system_owners(const Words& paths);
  static Library describe(const std::string& path, const std::optional<Package>& owner);

  std::map<std::filesystem::path, Owners> folders_;
  std::map<std::string, Library> known_;
};

}  // namespace crashrate
