#include "searches/bisect/versions.h"

#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "base/pattern.h"
#include "environments/environment_file.h"
#include "environments/install.h"
#include "environments/releases.h"
#include "environments/requirements.h"
#include "model/library.h"
#include "os/variables.h"
#include "prepare/preparer.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

/// Returns whether the case had any {}.
bool fill_in(Case& spec, const std::string& value) {
  bool any = false;
  const auto fill = [&](std::string& text) {
    any |= contains(text, "{}");
    boost::replace_all(text, "{}", value);
  };
  // A path that began with {} has been made absolute, and the value may be too.
  const auto fill_path = [&](std::string text) {
    if (value.starts_with('/') && contains(text, "/{}")) text.erase(0, text.find("/{}") + 1);
    fill(text);
    return text;
  };
  std::ranges::for_each(spec.work.command, fill);
  std::ranges::for_each(spec.work.arguments, fill);
  for (auto& [name, text] : spec.work.params) fill(text);
  for (auto& [name, text] : spec.work.env) fill(text);
  for (auto& library : spec.work.preload) library = fill_path(library);
  spec.software.environment = fill_path(spec.software.environment);
  return any;
}

void require_distinct(const Strings& names) {
  if (names.size() < 2 || std::set(names.begin(), names.end()).size() < names.size())
    throw InputError("a bisection needs two or more different versions, oldest first");
}

/// By the names that the loader asks for.
std::map<std::string, fs::path> libraries_in(const fs::path& folder) {
  static const Pattern soname(R"(\.so(\.[0-9]+)?$)");
  std::map<std::string, fs::path> libraries;
  for (const auto& file : os::glob(folder, "{.,lib,lib64}/*.so*")) {
    if (os::is_file(file) && soname.found_in(file.filename().string()))
      libraries.emplace(file.filename(), file.lexically_normal());
  }
  return libraries;
}

bool is_environment(const fs::path& folder) {
  return !os::glob(folder, "{pyvenv.cfg,conda-meta,include/ATen,libtorch/include/ATen}").empty();
}

void put_first(Case& spec, const std::string& variable, const fs::path& folder,
               const std::string& subfolders) {
  spec.work.env.try_emplace(variable, os::variable(variable));
  for (const auto& one : os::glob(folder, subfolders))
    os::prepend(spec.work.env, variable, fs::canonical(one));
}

/// What is varied is what all of the folders have, since one of them may be the system's.
void use_libraries(Case& spec, const fs::path& folder, const std::vector<fs::path>& all) {
  std::set<std::string> varied;
  for (const auto& [name, file] : libraries_in(folder)) varied.insert(parse_library_name(name).stem);
  for (const auto& other : all) {
    std::set<std::string> stems;
    for (const auto& [name, file] : libraries_in(other)) stems.insert(parse_library_name(name).stem);
    std::erase_if(varied, [&](const std::string& stem) { return !stems.empty() && !stems.contains(stem); });
  }
  const bool chosen_by_user = !spec.work.preload.empty();
  for (const auto& [name, file] : libraries_in(folder)) {
    const LibraryName parsed = parse_library_name(name);
    if (!varied.contains(parsed.stem)) continue;
    spec.software.varied_files.push_back(fs::canonical(file));
    // A wheel's RPATH beats LD_LIBRARY_PATH, but not a preload. cuDNN finds its own pieces.
    if (!chosen_by_user && is_nvidia_library(name) && !parsed.version.empty() && !contains(parsed.stem, "_"))
      spec.work.preload.push_back(file);
  }
  put_first(spec, "LD_LIBRARY_PATH", folder, "{.,lib,lib64}");
  if (os::is_folder(folder / "bin")) put_first(spec, "PATH", folder, "bin");
}

/// What is installed beside every release.
Requirements shared_requirements(const Case& base, const PackageRange& range) {
  Requirements fixed = base.software.environment.empty() && !base.software.needs
                           ? Requirements{.python = base.software.python}
                           : requirements_of(base).value_or(Requirements{});
  fixed.channels = concat({range.channels, fixed.channels});
  (range.from_conda ? fixed.conda : fixed.pip) =
      concat({range.from_conda ? fixed.conda : fixed.pip, range.fixed});

  // Left open, the solver would change Python from one release to the next.
  const bool names_python = std::ranges::any_of(concat({fixed.conda, {range.spec}}), [](const auto& one) {
    return Pattern("^python([^a-z0-9_-]|$)").found_in(one);
  });
  if (range.from_conda && fixed.python.empty() && !names_python && !kind_of(base.work).is_compiled())
    fixed.python = callers_python().substr(0, callers_python().rfind('.'));
  return fixed;
}

}  // namespace

std::vector<Case> cases_for_releases(const Case& base, const PackageRange& range) {
  if (!base.software.environment.empty() && !is_environment_file(base.software.environment))
    throw InputError(
        "each version gets an environment of its own, so {} would not be used; name its packages with "
        "--with, or give an environment file",
        base.software.environment.string());
  Requirements fixed = shared_requirements(base, range);
  const Releases releases = range.from_conda ? conda_releases(range.spec, fixed, range.prereleases)
                                             : pip_releases(range.spec, fixed, range.prereleases);
  const std::string name = releases.name.substr(0, releases.name.find('['));
  std::erase_if(fixed.constraints,
                [&](const std::string& line) { return required_name(line) == normal_name(name); });
  if (!releases.channel.empty())
    fixed.channels =
        concat({{releases.channel}, fixed.channels.empty() ? Strings{"conda-forge"} : fixed.channels});
  const bool is_alone = fixed.lock.empty() && std::ranges::all_of(fixed.pip, [](const std::string& line) {
                          return line.starts_with("--");
                        });

  std::vector<Case> cases;
  for (const auto& version : releases.versions) {
    Case& spec = cases.emplace_back(base);
    spec.variant = version;
    spec.software.environment.clear();
    spec.software.python.clear();
    spec.software.varied_package = name;
    Requirements& needs = spec.software.needs.emplace(fixed);
    if (range.from_conda) {
      std::erase_if(needs.conda, [&](const std::string& one) {
        return Pattern("([A-Za-z0-9_.-]+)([=<>!~ ].*)?$").search(one).value_or(Strings(2))[1] == name;
      });
      add_to(needs.conda, "{}{}{}=={}{}{}", releases.channel, releases.channel.empty() ? "" : "::", name,
             version, releases.build.empty() ? "" : "=", releases.build);
    } else {
      (is_alone ? needs.pip : needs.forced).push_back(releases.name + "==" + version);
    }
  }
  return cases;
}

std::vector<Case> cases_for_values(const Case& base, const Strings& values) {
  require_distinct(values);
  std::vector<Case> cases;
  for (const auto& value : values) {
    Case& spec = cases.emplace_back(base);
    spec.variant = value;
    if (!fill_in(spec, value))
      throw InputError("every value would run the same; put {{}} in the command, or in a --param or --env");
  }
  return cases;
}

std::vector<Case> cases_for_folders(const Case& base, const Strings& folders) {
  std::vector<fs::path> paths;
  Strings names;
  for (const auto& folder : folders) {
    if (!os::is_folder(folder)) throw InputError("there is no folder {}", folder);
    paths.push_back(fs::canonical(folder));
    names.push_back((fs::absolute(folder) / "").lexically_normal().parent_path().filename());
  }
  if (std::set(names.begin(), names.end()).size() < names.size()) names = folders;
  require_distinct(names);

  std::vector<Case> cases;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    Case& spec = cases.emplace_back(base);
    spec.variant = names[index];
    const bool named = fill_in(spec, paths[index]);
    if (is_environment(paths[index])) {
      spec.software.environment = paths[index];
      continue;
    }
    use_libraries(spec, paths[index], paths);
    if (!named && spec.software.varied_files.empty() && !os::is_folder(paths[index] / "bin")) {
      throw InputError("{} is no environment, and holds no library that the other folders have",
                       folders[index]);
    }
  }
  return cases;
}

}  // namespace crashrate
