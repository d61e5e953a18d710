#include <fmt/ranges.h>

#include <set>

#include "base/pattern.h"
#include "environments/environment_cache.h"
#include "os/files.h"
#include "os/variables.h"
#include "prepare/preparer.h"
#include "searches/bisect/versions.h"

namespace crashrate {
namespace {

Strings files_from_git(const fs::path& repository, const Strings& arguments) {
  return split(git(repository, concat({{"--literal-pathspecs", arguments.front(), "-z"},
                                       {arguments.begin() + 1, arguments.end()}})),
               std::string(1, '\0'));
}

/// The files in the repository that the workload or the build names, relative to its top.
Strings named_files(Case spec, const std::string& build, const fs::path& repository) {
  constexpr auto separators = " \t\n;&|=:<>'\"";
  std::vector<fs::path> paths{spec.work.source};
  edit_texts(spec.work, [&](const std::string& text) {
    const std::string filled = expand(text, {{"case_dir", home_folder(spec)}});
    for (const auto& word : concat({{filled.substr(0, filled.find("::"))}, split(filled, separators)}))
      paths.push_back(home_folder(spec) / word);
  });
  for (const auto& word : split(build, separators)) paths.push_back(repository / word);

  Strings names;
  for (const auto& path : paths) {
    const fs::path file = path.lexically_normal();
    if (os::is_file(file) && os::is_within(file, repository) && prefix_holding(file).empty())
      names.push_back(file.lexically_relative(repository));
  }
  return names;
}

/// What no commit has, but every checkout needs: a repro that was never committed, and its modules and data.
/// Nothing that a build could have made is among them.
Strings files_to_carry(const Strings& named, const fs::path& source, const fs::path& repository) {
  if (named.empty()) return {};
  const Strings untracked = files_from_git(repository, {"ls-files", "--others", "--exclude-standard"});
  std::set<std::string> carried;
  for (const auto& name : files_from_git(repository, concat({{"ls-files", "--others", "--"}, named}))) {
    const bool is_ignored = !contains(untracked, name);
    const bool is_code = os::is_executable(repository / name) || extension_of(name) == ".py";
    if (os::starts_with_bytes(repository / name, "\177ELF") ||
        (is_ignored && is_code && repository / name != source))
      continue;
    carried.insert(name);
    for (const auto& other : extension_of(name) == ".py" ? untracked : Strings{}) {
      if (extension_of(other) == ".py" && fs::path(other).parent_path() == fs::path(name).parent_path())
        carried.insert(other);
    }
  }
  return {carried.begin(), carried.end()};
}

/// Every commit would go into the same environment, where the last one built would be run for all.
void refuse_shared_install(const std::string& build) {
  static const Pattern installs(R"((pip[0-9.]*|setup\.py) +(install|develop)|maturin +develop)");
  static const Pattern own_place("--target|--prefix|--root| -t |venv");
  if (installs.found_in(build) && !own_place.found_in(build))
    throw InputError(
        "--build would install every commit over the last, in your environment; give each its own place, as "
        "in --build 'pip install --no-deps --target site .' --env 'PYTHONPATH={{}}/site'");
}

std::string what_builds_depend_on(const Case& spec, const Strings& carried, const fs::path& repository) {
  static const Pattern matters("^(PATH|CC|CXX|(C|CXX|CPP|LD|RUST)FLAGS|CUDA_HOME|VIRTUAL_ENV|CONDA_PREFIX)$");
  const auto needs = requirements_of(spec);
  Strings parts{needs ? prefix_for(*needs) : spec.software.environment, fmt::format("{}", spec.work.env)};
  for (const auto& [name, value] : os::current_variables()) {
    if (matters.found_in(name)) parts.insert(parts.end(), {name, value});
  }
  for (const auto& name : carried) parts.insert(parts.end(), {name, os::identity_of(repository / name)});
  return fingerprint(parts);
}

}  // namespace

std::vector<Case> cases_for_commits(Case base, const GitHistory& history, const std::string& build,
                                    const Notify& notify) {
  const fs::path& repository = history.repository;
  refuse_shared_install(build);
  if (!base.work.source.empty()) base.work.source = fs::canonical(base.work.source);
  // These then lead into each checkout.
  for (const char* name : {"PATH", "PYTHONPATH", "LD_LIBRARY_PATH"}) {
    const std::string value = os::variable(name);
    const auto is_in_commits = [&](const std::string& entry) {
      return os::is_within(entry, repository) && prefix_holding(entry).empty();
    };
    if (std::ranges::any_of(split(value, ":"), is_in_commits)) base.work.env.try_emplace(name, value);
  }
  if (!base.work.command.empty() && contains(base.work.command[0], "/")) {
    const fs::path program = (home_folder(base) / base.work.command[0]).lexically_normal();
    if (!prefix_holding(program).empty()) base.work.command[0] = program;
  }

  const Strings named = named_files(base, build, repository);
  const Strings carried = files_to_carry(named, base.work.source, repository);
  if (!carried.empty())
    notify(fmt::format("git does not track these, so each commit gets a copy: {}", first_few(carried)));
  if (const Strings changed =
          named.empty() ? Strings{}
                        : files_from_git(repository, concat({{"ls-files", "--modified", "--"}, named}));
      !changed.empty())
    notify(
        fmt::format("each commit runs its own {}, without your changes; to use one version throughout, save "
                    "it under a new name",
                    first_few(changed)));

  std::string built_for = what_builds_depend_on(base, carried, repository);
  for (const auto& word : split(build, " ;&|'\"")) {
    if (word.starts_with('/') && os::is_executable(word))
      built_for = fingerprint({built_for, os::identity_of(word)});
  }
  std::vector<Case> ends;
  for (const Commit& commit : {history.commits.at(history.good), history.commits.back()}) {
    ends.emplace_back(base).variant = commit.hash;
    ends.back().software.checkout = {repository, commit.hash, build, carried, built_for};
  }
  return ends;
}

}  // namespace crashrate
