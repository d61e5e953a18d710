#include "environments/git.h"

#include "base/error.h"
#include "base/pattern.h"
#include "os/command.h"
#include "os/files.h"

namespace crashrate {

std::string git(const fs::path& folder, const Strings& arguments) {
  Variables variables = without_git_variables(os::current_variables());
  // Otherwise even `git diff` may rewrite the index.
  variables["GIT_OPTIONAL_LOCKS"] = "0";
  const auto result = os::run_command({concat({{"git"}, arguments}), variables, os::Seconds(3600), folder});
  if (!result.succeeded())
    throw InputError("git: {}", one_line(result.err.empty() ? result.failure : result.err, 300));
  return result.out;
}

Strings paths_from_git(const fs::path& folder, const Strings& arguments) {
  return split(git(folder, concat({{"--literal-pathspecs", arguments.front(), "-z"},
                                   {arguments.begin() + 1, arguments.end()}})),
               std::string(1, '\0'));
}

bool has_commit(const fs::path& folder, const std::string& hash) {
  try {
    git(folder, {"rev-parse", "--verify", "--end-of-options", hash + "^{commit}"});
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::optional<Revision> revision_of(const fs::path& folder) {
  static const Pattern head(R"(^# branch\.oid ([0-9a-f]+)$)");
  static const Pattern change("^[^#]");
  if (os::repository_holding(folder).empty()) return std::nullopt;
  try {
    const std::string status = git(folder, {"status", "--porcelain=v2", "--branch", "--no-ahead-behind",
                                            "--no-renames", "--untracked-files=no"});
    const std::string hash = head.extract(status);
    return hash.empty() ? std::nullopt : std::optional(Revision{hash, change.found_in(status)});
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Variables without_git_variables(Variables variables) {
  for (const char* name :
       {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"})
    variables.erase(name);
  return variables;
}

std::vector<int> GitHistory::main_line() const {
  std::vector<bool> follows_good(commits.size());
  const auto follows = [&](int commit) -> bool { return follows_good[commit]; };
  for (int commit = 0; commit < std::ssize(commits); ++commit)
    follows_good[commit] = commit == good || std::ranges::any_of(commits[commit].parents, follows);

  std::vector line{static_cast<int>(commits.size()) - 1};
  while (line.back() != good) line.push_back(*std::ranges::find_if(commits[line.back()].parents, follows));
  return {line.rbegin(), line.rend()};
}

std::vector<std::vector<int>> GitHistory::merged_lines(int merge, int parent) const {
  std::vector<bool> was_there(commits.size());
  was_there.at(parent) = true;
  for (int commit = parent; commit >= 0; --commit) {
    for (const int earlier : commits[commit].parents)
      was_there[earlier] = was_there[earlier] || was_there[commit];
  }
  std::vector<std::vector<int>> lines;
  for (const int tip : commits.at(merge).parents) {
    if (was_there[tip]) continue;
    std::vector line{merge, tip};
    while (!was_there[line.back()] && !commits[line.back()].parents.empty())
      line.push_back(commits[line.back()].parents.front());
    lines.emplace_back(line.rbegin(), line.rend());
  }
  return lines;
}

std::set<std::string> files_changed_in(const GitHistory& history) {
  const Strings names = paths_from_git(
      history.repository,
      {"diff-tree", "-r", "--name-only", history.commits.at(history.good).hash, history.commits.back().hash});
  return {names.begin(), names.end()};
}

std::string diffstat_of(const fs::path& repository, const std::string& before, const std::string& after) {
  try {
    return git(repository, {"-c", "core.quotePath=false", "diff-tree", "-r", "--stat=90", "--stat-count=10",
                            before, after});
  } catch (const InputError&) {
    return "";
  }
}

GitHistory read_git_range(const fs::path& folder, const std::string& range) {
  constexpr std::size_t most_commits = 20'000;
  const auto dots = range.find("..");
  if (dots == 0 || dots == std::string::npos || contains(range, "..."))
    throw InputError("\"{}\" is not GOOD..BAD; write it like v1.2..HEAD", range);
  GitHistory history{std::string(trim(git(folder, {"rev-parse", "--show-toplevel"})))};
  const auto hash_of = [&](const std::string& name) {
    try {
      return std::string(
          trim(git(folder, {"rev-parse", "--verify", "--end-of-options", name + "^{commit}"})));
    } catch (const InputError&) {
      const bool is_shallow = trim(git(folder, {"rev-parse", "--is-shallow-repository"})) == "true";
      throw InputError("{} has no commit \"{}\"{}", history.repository.string(), name,
                       is_shallow ? "; it is a shallow clone, so run `git fetch --unshallow`" : "");
    }
  };
  const std::string good = hash_of(range.substr(0, dots));
  const std::string bad = hash_of(range.ends_with("..") ? "HEAD" : range.substr(dots + 2));
  if (good == bad) throw InputError("both ends of {} are the same commit", range);
  if (const std::string base(trim(git(folder, {"merge-base", good, bad}))); base != good)
    throw InputError("in {}, the first commit is not an ancestor of the second; {}", range,
                     base == bad ? "put the older first, also to find a fix"
                                 : fmt::format("start from {:.10}, where they part", base));

  const Strings records = split(git(folder, {"rev-list", "--topo-order", "--reverse", "--boundary",
                                             "--format=%x00%H %P%n%an%n%s%x00", good + ".." + bad}),
                                std::string(1, '\0'));
  if (records.size() > 2 * most_commits)
    throw InputError("{} has over {} commits; search a part of it", range, most_commits);
  std::map<std::string, int> places;
  for (std::size_t index = 1; index < records.size(); index += 2) {
    Strings lines = split(records[index], "\n");
    lines.resize(3);
    const Strings hashes = split(lines[0], " ");
    Commit commit{hashes.at(0), {}, one_line(lines[1], 60), one_line(lines[2], 120)};
    for (const auto& parent : std::span(hashes).subspan(1)) {
      if (places.contains(parent)) commit.parents.push_back(places[parent]);
    }
    places[commit.hash] = static_cast<int>(history.commits.size());
    history.commits.push_back(std::move(commit));
  }
  history.good = places.at(good);
  return history;
}

}  // namespace crashrate
