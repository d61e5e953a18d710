#include <boost/algorithm/string.hpp>
#include <set>

#include "base/pattern.h"
#include "environments/packages.h"
#include "os/files.h"
#include "os/variables.h"
#include "prepare/launch.h"

namespace crashrate {

Strings paths_named_above(const Case& spec) {
  static const Pattern in_quotes(R"(['"](\.\.(/[^'"\\]*)?)\\?['"])");
  Strings names;
  for (const auto& word : concat({spec.work.command, arguments_of(spec.work)}))
    names.push_back(boost::erase_first_copy(word.substr(word.find('=') + 1), "{case_dir}/"));
  if (const auto& source = spec.work.source; !source.empty())
    std::ignore = in_quotes.replace(os::read_or_empty(source),
                                    [&](const Strings& found) { return names.emplace_back(found[1]); });
  Strings paths;
  for (const auto& name : names) {
    if (name != ".." && !name.starts_with("../")) continue;
    std::error_code missing;
    fs::path path = fs::weakly_canonical(path_named(spec, name), missing);
    // The rest of the name may be a pattern, or a file that it will write.
    while (!fs::exists(path, missing) && path.has_relative_path()) path = path.parent_path();
    if (path.has_relative_path()) paths.push_back(path);
  }
  return paths;
}

Strings project_folders(const Case& spec, const Variables& variables, const PythonInfo& python) {
  std::vector folders{home_folder(spec)};
  if (const auto& build = spec.software.build) folders.push_back(build->folder);
  // So that a trial which reads the user's own checkout is noticed.
  if (const auto& checkout = spec.software.checkout) folders.push_back(checkout->repository);
  for (const auto& file : kind_of(spec.work).sources(spec)) {
    if (extension_of(file) == ".py")
      folders.push_back((spec.work.place.empty() ? file : spec.work.place).parent_path());
  }
  for (const auto& entry : split(os::lookup(variables, "PYTHONPATH"), ":")) {
    // Clusters and images put whole installations there.
    if (os::glob(home_folder(spec) / entry, "*.dist-info").empty())
      folders.push_back(home_folder(spec) / entry);
  }
  std::ranges::move(paths_named_above(spec), std::back_inserter(folders));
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
