#include <set>

#include "os/files.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// The crash is a model: once the file `bug` is committed, one trial in ten exits as a segfault does.
class GitBisect : public Sandbox {
 protected:
  GitBisect() {
    set_variable("CRASHRATE_CACHE", cache_.path());
    write("history", R"(set -e
git init -q -b main repo; cd repo; git config user.name Ada; git config user.email ada@example.invalid
commit() { echo "$1" >"$1"; git add -A; git commit -qm "Add $1"; git tag "$1"; }
echo '[ ! -e built-bug ] || [ $(($CRASHRATE_SEED % 10)) != 0 ] || exit 139' >job.sh
commit start; commit a
git checkout -qb side; commit s1; commit bug; commit s2; commit s3
git checkout -q main; commit broken; git rm -q broken; commit b
git merge -q --no-ff -m 'Merge side' side; commit c; commit d
echo changed >>a)");
    EXPECT_EQ(execute({"sh", "history"}).code, 0);
  }

  [[nodiscard]] std::string git(const Strings& arguments) const {
    return std::string(trim(execute(concat({{"git", "-C", "repo"}, arguments})).out));
  }

  [[nodiscard]] Reply bisect(const std::string& range) const {
    const std::string build = fmt::format(
        "git rev-parse HEAD >>'{}/builds'; [ ! -e broken ] || {{ echo no rule; exit 2; }}; [ ! -e bug ] || "
        "touch built-bug",
        folder().string());
    return execute({"env", "-C", "repo", program_path(), "bisect", "--git", range, "--build", build, "--seed",
                    "1", "--store", "../store", "--json", "-", "--", "sh", "job.sh"});
  }

 private:
  os::TemporaryFolder cache_;
};

TEST_F(GitBisect, FindsARareCrashInsideAMergeAndLeavesTheCheckoutAlone) {
  const Reply reply = bisect("start..d");
  ASSERT_EQ(reply.code, 0) << reply.err;
  EXPECT_EQ(reply.json()["changes"][0]["after"], git({"rev-parse", "bug"}));
  EXPECT_EQ(reply.json()["changes"][0]["before"], git({"rev-parse", "s1"}));
  EXPECT_THAT(reply.words(), testing::AllOf(HasSubstr("\"Add bug\" by Ada"),
                                            HasSubstr("\"Merge side\" by Ada) brought it in")));
  const Strings builds = lines_of("builds");
  EXPECT_EQ(std::set(builds.begin(), builds.end()).size(), builds.size());
  EXPECT_EQ(git({"status", "--porcelain", "--branch"}), "## main\n M a");
}

TEST_F(GitBisect, SetsAsideACommitThatDoesNotBuildWithItsLog) {
  const auto answer = bisect("broken..d").json();
  EXPECT_THAT(answer["versions"].dump(), HasSubstr("does not build"));
  for (const auto& version : answer["versions"]) {
    if (version["name"] == git({"rev-parse", "broken"})) {
      EXPECT_THAT(os::read_file(version["build_log"].get<std::string>()), HasSubstr("no rule\n"));
    }
  }
  EXPECT_THAT(bisect("d..start").err, HasSubstr("put the older first"));
  EXPECT_THAT(bisect("gone..d").err, HasSubstr("has no commit \"gone\""));
}

TEST_F(GitBisect, WarnsWhenTheProjectsPackagesChangedInTheRange) {
  EXPECT_THAT(bisect("c..d").json()["warnings"].dump(), Not(HasSubstr("same packages")));
  write("repo/requirements.txt", "six==1.17.0\n");
  EXPECT_EQ(git({"add", "requirements.txt"}), "");
  EXPECT_EQ(git({"commit", "-qm", "Pin six"}), "");
  EXPECT_THAT(bisect("d..HEAD").words(), HasSubstr("but requirements.txt changed in this range"));
}

}  // namespace
}  // namespace crashrate
