#pragma once

#include <map>

#include "model/library.h"

namespace crashrate {

/// Finds the version and the owning package of libraries, without loading them. It remembers each answer.
class Catalogue {
 public:
  std::vector<Library> identify(const Strings& paths);
  Library identify(const std::string& path) { return identify(Strings{path}).front(); }

  /// The libraries that a package has installed in a conda prefix or in a folder of Python packages.
  static Strings libraries_of(const std::string& package, const std::vector<fs::path>& folders);

 private:
  struct Package {
    std::string name;
    std::string version;
    std::string manager;
  };
  using Owners = std::map<std::string, Package>;  ///< By the path of a library.

  std::optional<Package> owner_in_environment(const fs::path& file);
  static Owners wheel_owners(const fs::path& site_packages);
  static Owners conda_owners(const fs::path& prefix);
  static Owners system_owners(const Strings& paths);
  static Library describe(const std::string& path, const std::optional<Package>& owner);

  std::map<fs::path, Owners> folders_;
  std::map<std::string, Library> known_;
};

}  // namespace crashrate
