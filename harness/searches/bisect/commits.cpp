#include <fmt/ranges.h>

#include <set>
#include <utility>

#include "base/pattern.h"
#include "environments/environment_cache.h"
#include "os/files.h"
#include "os/variables.h"
#include "prepare/preparer.h"
#include "searches/bisect/versions.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

using Paths = std::set<std::string>;

Paths set_from_git(const fs::path& repository, const Strings& arguments) {
  const Strings paths = paths_from_git(repository, arguments);
  return {paths.begin(), paths.end()};
}

constexpr auto between_words = " \t\n;&|=:<>'\"";

/// Those that are files of the repository, relative to its top.
Strings within(const fs::path& repository, const std::vector<fs::path>& paths) {
  Strings names;
  for (const auto& path : paths) {
    const fs::path file = path.lexically_normal();
    if (os::is_file(file) && os::is_within(file, repository) && prefix_holding(file).empty())
      names.push_back(file.lexically_relative(repository));
  }
  return names;
}

/// The repro and its data: the files that the workload names.
Strings repro_files(Case spec, const fs::path& repository) {
  std::vector<fs::path> paths = kind_of(spec.work).sources(spec);
  edit_texts(spec.work, [&](const std::string& text) {
    const std::string filled = with_case_folder(text, spec);
    for (const auto& word : concat({{filled.substr(0, filled.find("::"))}, split(filled, between_words)}))
      paths.push_back(path_named(spec, word));
  });
  return within(repository, paths);
}

/// Decides which files each commit gets from the user's own checkout.
class Carrying {
 public:
  explicit Carrying(const GitHistory& history)
      : top_(history.repository),
        untracked_(set_from_git(top_, {"ls-files", "--others", "--exclude-standard"})),
        at_head_(set_from_git(top_, {"ls-tree", "-r", "--name-only", "HEAD"})),
        at_good_(set_from_git(top_, {"ls-tree", "-r", "--name-only", history.commits.at(history.good).hash})),
        edited_(set_from_git(top_, {"diff-index", "--cached", "--name-only", "HEAD"})),
        changed_(files_changed_in(history)) {
    edited_.merge(set_from_git(top_, {"ls-files", "--modified"}));
  }

  /// A file of the repro goes along unless it is committed as it is, and the good end has it too. Nothing
  /// that a build could have made does.
  void add_repro(const std::string& name, bool is_surely_repro) {
    const bool is_ignored = !at_head_.contains(name) && !untracked_.contains(name) && !edited_.contains(name);
    const bool is_code = os::is_executable(top_ / name) || extension_of(name) == ".py";
    if (os::starts_with_bytes(top_ / name, "\177ELF") || (is_ignored && is_code && !is_surely_repro) ||
        is_in_submodule(name))
      return;
    // A test that was added in the range must run at the commits before it.
    const bool is_newer = !at_good_.contains(name) || (changed_.contains(name) && is_test_module(name));
    if (at_head_.contains(name) && !edited_.contains(name) && !is_newer) {
      if (changed_.contains(name)) of_each_commit.insert(name);
      return;
    }
    carried.insert(name);
    if (extension_of(name) != ".py") return;
    const fs::path folder = fs::path(name).parent_path();
    const bool is_new_folder = !folder.empty() && std::ranges::none_of(at_good_, [&](const fs::path& old) {
      return old.parent_path() == folder;
    });
    for (const auto& file : os::glob(top_ / folder, "*.py")) {
      const std::string other = folder / file.filename();
      if (at_head_.contains(other) ? is_new_folder : untracked_.contains(other) || edited_.contains(other))
        carried.insert(other);
    }
  }

  /// Such as a script that only the user has.
  void add_part_of_build(const std::string& name) {
    if (!at_head_.contains(name) && (untracked_.contains(name) || edited_.contains(name)))
      add_repro(name, false);
  }

  Paths carried;
  Paths of_each_commit;  ///< They changed in the range, and may be the very code that is in question.

 private:
  [[nodiscard]] bool is_in_submodule(const std::string& name) const {
    return os::repository_holding((top_ / name).parent_path()) != top_;
  }

  fs::path top_;
  Paths untracked_;
  Paths at_head_;
  Paths at_good_;
  Paths edited_;
  Paths changed_;
};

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

std::vector<Case> cases_for_commits(Case base, const GitHistory& history, const Notify& notify) {
  const fs::path& repository = history.repository;
  const std::string build =
      with_case_folder(std::exchange(base.software.build, {}).value_or(Build{}).command, base);
  edit_texts(base.work, [&](std::string& text) { text = with_case_folder(text, base); });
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
    const fs::path program = path_named(base, base.work.command[0]).lexically_normal();
    if (!prefix_holding(program).empty()) base.work.command[0] = program;
  }

  Carrying files(history);
  for (const auto& name : repro_files(base, repository))
    files.add_repro(name, repository / name == base.work.source);
  std::vector<fs::path> of_build;
  for (const auto& word : split(build, between_words)) of_build.push_back(repository / word);
  for (const auto& name : within(repository, of_build)) files.add_part_of_build(name);
  const Strings carried(files.carried.begin(), files.carried.end());
  if (!carried.empty()) notify(fmt::format("each commit gets your copy of {}", first_few(carried)));
  if (!files.of_each_commit.empty())
    notify(fmt::format("each commit runs its own {}; to use one version throughout, save it under a new name",
                       first_few({files.of_each_commit.begin(), files.of_each_commit.end()})));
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
