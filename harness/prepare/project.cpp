#include <set>

#include "compile/includes.h"
#include "environments/packages.h"
#include "os/files.h"
#include "os/variables.h"
#include "prepare/launch.h"

namespace crashrate {

Words project_folders(const Case& spec, const Variables& variables, const PythonInfo& python) {
  namespace fs = std::filesystem;
  std::vector folders{home_folder(spec)};
  for (const auto& file : sources_of(spec)) {
    if (extension_of(file) == ".py") folders.push_back(file.parent_path());
  }
  for (const auto& entry : split(os::lookup(variables, "PYTHONPATH"), ":")) {
    // Clusters and images put whole installations there.
    if (os::glob(home_folder(spec) / entry, "*.dist-info").empty())
      folders.push_back(home_folder(spec) / entry);
  }
  std::ranges::move(files_of_local_packages(python), std::back_inserter(folders));

  std::set<std::string> real;
  for (const auto& folder : folders) {
    std::error_code missing;
    if (const fs::path path = fs::canonical(folder, missing); !missing && path.has_relative_path())
      real.insert(path);
  }
  return {real.begin(), real.end()};
}

}  // namespace crashrate
