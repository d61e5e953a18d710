#pragma once

#include <set>

#include "base/text.h"
#include "model/run.h"

namespace crashrate {

/// Runs git in a folder, and returns its output. Throws InputError with git's own words.
std::string git(const fs::path& folder, const Strings& arguments);

/// For a command that lists paths, such as ls-files or diff --name-only. Its own paths are no patterns.
Strings paths_from_git(const fs::path& folder, const Strings& arguments);

/// Whether the folder's repository has that commit.
bool has_commit(const fs::path& folder, const std::string& hash);

/// Nothing if the folder is in no repository that git can read, or that has no commit.
std::optional<Revision> revision_of(const fs::path& folder);

/// Without those that a hook is given, which would send git to the user's repository from anywhere.
Variables without_git_variables(Variables variables);

struct Commit {
  std::string hash;
  std::vector<int> parents;  ///< Their places in the history, the first parent first.
  std::string author;
  std::string subject;
};

/// The commits of a range and those just before it, each after its parents. The last is the range's end.
struct GitHistory {
  fs::path repository;
  std::vector<Commit> commits;
  int good = 0;

  /// From the good commit to the last, by first parents wherever those lead there.
  [[nodiscard]] std::vector<int> main_line() const;

  /// For each branch that a merge brought in besides `parent`: the commit that it left from, its own
  /// commits, and the merge.
  [[nodiscard]] std::vector<std::vector<int>> merged_lines(int merge, int parent) const;
};

/// The files that differ between its good commit and its last, relative to the repository.
std::set<std::string> files_changed_in(const GitHistory& history);

/// A line for each of the first files that differ, and the totals. Empty if git cannot tell.
std::string diffstat_of(const fs::path& repository, const std::string& before, const std::string& after);

/// Reads GOOD..BAD from the repository that holds the folder. Throws InputError.
GitHistory read_git_range(const fs::path& folder, const std::string& range);

}  // namespace crashrate
