#pragma once

#include "os/files.h"
#include "testing/sandbox.h"

namespace crashrate {

/// A sandbox whose folder `repo` is a git repository, and whose cache and settings of git are its own.
class Repository : public Sandbox {
 protected:
  Repository() {
    set_variable("CRASHRATE_CACHE", cache_.path());
    set_variable(
        "GIT_CONFIG_GLOBAL",
        write(
            "gitconfig",
            "[user]\nname = Tester\nemail = tester@example.invalid\n[protocol \"file\"]\nallow = always\n"));
    EXPECT_EQ(execute({"git", "init", "-qb", "main", "repo"}).code, 0);
  }

  /// Runs the lines in the repository, where `commit NAME` commits everything and tags that. Returns their
  /// output.
  std::string shell(const std::string& lines) const {
    const Reply reply = execute(
        {"sh", "-ec",
         "cd repo; commit() { git add -A; git commit -q --allow-empty -m \"Add $1\"; git tag \"$1\"; }\n" +
             lines});
    EXPECT_EQ(reply.code, 0) << lines << reply.err;
    return std::string(trim(reply.out));
  }

  [[nodiscard]] std::string hash_of(const std::string& name) const { return shell("git rev-parse " + name); }

  /// A command of crashrate's in that folder, with its answer in JSON.
  [[nodiscard]] Strings words_in(const std::string& place, const Strings& arguments) const {
    return concat({{"env", "-C", place, program_path(), arguments.front(), "--store", folder() / "store",
                    "--yes", "--json", "-"},
                   {arguments.begin() + 1, arguments.end()}});
  }
  Reply in_repo(const Strings& arguments) const { return execute(words_in("repo", arguments)); }

  [[nodiscard]] const fs::path& cache() const { return cache_.path(); }

 private:
  os::TemporaryFolder cache_;
};

}  // namespace crashrate
