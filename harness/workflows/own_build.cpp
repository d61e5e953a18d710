#include "workflows/own_build.h"

#include <map>
#include <ranges>

#include "environments/git.h"
#include "explain/owner.h"
#include "os/files.h"
#include "os/variables.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

std::vector<Source> all_files_of(const OpenedBundle& bundle) {
  std::vector files = bundle.sources;
  files.insert(files.end(), bundle.binaries.begin(), bundle.binaries.end());
  return files;
}

bool is_compiled(const Source& file) {
  return file.text.starts_with("\177ELF");
}

/// The top-level modules that the bundle's files make up, by their places. The repro's own are left out: its
/// source, what its command names, and the plain modules beside those.
std::map<fs::path, std::string> modules_in(const OpenedBundle& bundle) {
  const Workload& work = bundle.replay.spec.work;
  const Strings listed = split(os::lookup(work.env, "PYTHONPATH"), ":");
  std::vector<fs::path> of_repro{work.source};
  for (const auto& word : work.command)
    of_repro.push_back((work.directory / word.substr(0, word.find("::"))).lexically_normal());

  std::map<fs::path, std::string> modules;
  for (const auto& entry :
       concat({listed, {".", work.source.parent_path().lexically_relative(work.directory)}})) {
    const fs::path folder = (work.directory / entry / "").lexically_normal();
    for (const auto& file : all_files_of(bundle)) {
      const fs::path inner = fs::path(file.path).lexically_relative(folder.empty() ? "." : folder);
      const auto depth = std::ranges::distance(inner);
      if (depth == 0 || *inner.begin() == "..") continue;
      const bool is_module = depth == 1 ? (is_compiled(file) && inner.extension() == ".so") ||
                                              (inner.extension() == ".py" && contains(listed, entry))
                                        : depth == 2 && inner.filename() == "__init__.py";
      const fs::path place = (folder / *inner.begin()).lexically_normal();
      if (is_module &&
          std::ranges::none_of(of_repro, [&](const fs::path& own) { return os::is_within(own, place); }))
        modules[place] = split(inner.begin()->string(), ".").at(0);
    }
  }
  return modules;
}

Strings code_in(const OpenedBundle& bundle, const std::function<bool(const fs::path&)>& is_used) {
  const auto modules = modules_in(bundle);
  std::set<std::string> names;
  for (const auto& [place, name] : modules) {
    if (is_used(place)) names.insert(name);
  }
  for (const auto& file : all_files_of(bundle)) {
    const auto holds_it = [&](const auto& module) { return os::is_within(file.path, module.first); };
    if (is_compiled(file) && is_used(file.path) && std::ranges::none_of(modules, holds_it))
      names.insert(file.path);
  }
  return {names.begin(), names.end()};
}

/// By name, where the case's environment has each of the bundle's modules: its folder, or its one file.
std::map<std::string, fs::path> installed_modules(const OpenedBundle& bundle, const Case& spec,
                                                  const Dialogue& dialogue) {
  Strings names;
  for (const auto& [place, name] : modules_in(bundle)) names.push_back(name);
  std::map<std::string, fs::path> installed;
  if (names.empty()) return installed;
  const Environment environment =
      Preparer(dialogue).environment_for({.name = spec.name, .software = spec.software}).first;
  for (const auto& [name, file] : find_modules(environment, names)) {
    if (!file.empty() && !is_standard_python(file))
      installed[name] = file.ends_with("/__init__.py") ? fs::path(file).parent_path().string() : file;
  }
  return installed;
}

/// Returns the places that it has emptied.
std::set<fs::path> use_installed(const OpenedBundle& bundle, const fs::path& sources,
                                 const std::map<std::string, fs::path>& installed, Case& spec) {
  std::set<fs::path> replaced;
  for (const auto& [place, name] : modules_in(bundle)) {
    if (!installed.contains(name)) continue;
    os::remove_tree(sources / place);
    replaced.insert(place);
  }
  if (auto& build = spec.software.build) {
    // Building would bring the bundle's copy back.
    const fs::path binaries = std::exchange(build, {})->notes / binaries_folder;
    for (const auto& gone : replaced) os::remove_tree(binaries / gone);
    if (os::is_folder(binaries))
      fs::copy(binaries, sources, fs::copy_options::recursive | fs::copy_options::skip_existing);
  }
  // That may be where they were found.
  if (const std::string callers = os::variable("PYTHONPATH"); spec.work.env.contains("PYTHONPATH")) {
    for (const auto& entry : split(callers, ":"))
      spec.work.env["PYTHONPATH"] += ":" + fs::absolute(entry).string();
  }
  return replaced;
}

/// The user's sources go where the bundle's were, to be built there.
void copy_project(const OpenedBundle& bundle, const fs::path& repository, const fs::path& sources) {
  for (const auto& name : bundle.replay.project.code) fs::remove(sources / name);
  const Strings tracked = paths_from_git(repository, {"ls-files", "--recurse-submodules"});
  Strings added = paths_from_git(repository, {"ls-files", "--others", "--exclude-standard"});
  // An earlier build's products would pass for up to date.
  std::erase_if(added, [&](const std::string& name) {
    return os::size_of_file(repository / name) > 1 << 20 || is_binary(os::read_or_empty(repository / name)) ||
           !prefix_holding(repository / name).empty();
  });
  for (const auto& name : concat({tracked, added})) {
    const fs::path place = sources / bundle.replay.project.top / name;
    std::error_code taken;
    fs::create_directories(place.parent_path(), taken);
    if (os::is_file(repository / name) && !fs::exists(place) && !is_test_module(name))
      fs::copy_file(repository / name, place);
  }
}

/// With no build to run, the user's modules and binaries are taken as they are. Returns their places.
std::set<fs::path> take_built_files(const OpenedBundle& bundle, const fs::path& repository,
                                    const fs::path& sources) {
  const ProjectPlace& project = bundle.replay.project;
  const fs::path part = repository / project.part;
  std::set<fs::path> replaced;
  Strings places = project.code;
  for (const auto& file : bundle.binaries) places.push_back(file.path);
  for (const fs::path place : places) {
    const fs::path inner = place.lexically_relative(project.top);
    if (*inner.begin() == ".." || !os::is_file(part / inner)) continue;
    fs::copy_file(part / inner, sources / place, fs::copy_options::overwrite_existing);
    replaced.insert(place);
    // A fix may have added a module.
    for (const auto& module : place.extension() == ".py" ? os::glob((part / inner).parent_path(), "*.py")
                                                         : std::vector<fs::path>{})
      if (!is_test_module(module))
        fs::copy_file(module, sources / place.parent_path() / module.filename(),
                      fs::copy_options::skip_existing);
  }
  return replaced;
}

/// Why the user's binaries among these files and folders may not be of the sources beside them; empty if
/// nothing says so.
std::string doubt_about(const std::vector<fs::path>& own, const fs::path& repository) {
  std::optional<Seconds> last_built;
  for (const auto& place : own) {
    for (const auto& file :
         os::is_folder(place) ? os::glob(place, os::with_any_depth("**/*.so*")) : std::vector{place}) {
      if (os::starts_with_bytes(file, "\177ELF"))
        last_built = std::max(last_built.value_or(Seconds{}), os::modified(file));
    }
  }
  for (const auto& name : last_built ? paths_from_git(repository, {"ls-files"}) : Strings{}) {
    if (is_compiled_source(name) && os::is_file(repository / name) &&
        os::modified(repository / name) > *last_built)
      return fmt::format("your build is older than {}; build it again", name);
  }
  return "";
}

}  // namespace

Strings code_brought_by(const OpenedBundle& bundle) {
  return code_in(bundle, [](const fs::path&) { return true; });
}

void use_own_code(const OpenedBundle& bundle, const fs::path& place, const Dialogue& dialogue,
                  ReplayPlan& plan) {
  const fs::path sources = place / "sources";
  Case& spec = plan.cases.at(0);
  const ProjectPlace& project = bundle.replay.project;
  const auto& commit = bundle.replay.reported.commit;
  const fs::path repository = os::repository_holding(fs::current_path());
  const bool is_in_project =
      commit && !project.top.empty() && !repository.empty() && has_commit(repository, commit->hash);
  const auto installed = installed_modules(bundle, spec, dialogue);

  // What is installed may be of any commit. So it comes before the sources only if the user has named its
  // environment.
  const bool is_named =
      !spec.software.environment.empty() && std::ranges::any_of(installed, [&](const auto& module) {
        return !os::is_within(module.second, repository) || !prefix_holding(module.second).empty();
      });
  if (is_in_project && spec.software.build && !is_named) {
    copy_project(bundle, repository, sources);
    os::remove_tree(spec.software.build->notes);
    plan.own = {fmt::format("sources in {}, built afresh in a copy", repository.string())};
    plan.bundled.clear();
    return;
  }

  std::set<fs::path> replaced;
  std::vector<fs::path> own;
  if (!installed.empty()) replaced = use_installed(bundle, sources, installed, spec);
  for (const auto& [name, path] : installed)
    add_to(plan.own, "{}, from {}", name, own.emplace_back(path).string());
  if (installed.empty() && is_in_project) {
    replaced = take_built_files(bundle, repository, sources);
    for (const auto& file : replaced)
      plan.own.push_back(own.emplace_back(
          (repository / project.part / file.lexically_relative(project.top)).lexically_normal()));
  }
  if (is_in_project && !is_named) plan.doubt = doubt_about(own, repository);
  plan.bundled = code_in(bundle, [&](const fs::path& file) {
    return std::ranges::none_of(replaced, [&](const fs::path& gone) {
      return os::is_within(file, gone) || os::is_within(gone, file);
    });
  });
}

}  // namespace crashrate
