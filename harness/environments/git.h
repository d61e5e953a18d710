#pragma once

#include "base/text.h"

namespace crashrate {

/// Runs git in a folder, and returns its output. Throws InputError with git's own words.
std::string git(const fs::path& folder, const Strings& arguments);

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

/// Reads GOOD..BAD from the repository that holds the folder. Throws InputError.
GitHistory read_git_range(const fs::path& folder, const std::string& range);

}  // namespace crashrate
