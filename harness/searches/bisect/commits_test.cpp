#include <csignal>
#include <set>

#include "os/files.h"
#include "os/variables.h"
#include "store/sqlite.h"
#include "testing/repository.h"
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

/// The crash is a model: it comes with a file `state` that says so.
class Checkouts : public Repository {
 protected:
  static Strings bisecting(const Strings& target) {
    return concat({{"bisect", "--git", "good..bad", "--seed", "1"}, target});
  }

  void expect_guilty(const Reply& reply) const {
    ASSERT_EQ(reply.code, 0) << reply.err;
    EXPECT_EQ(reply.json()["changes"][0]["after"], hash_of("guilty"));
    EXPECT_THAT(reply.json()["changes"][0]["gap"], IsEmpty());
  }

  static void expect_inconclusive(const Reply& reply, const std::string& reason) {
    EXPECT_EQ(reply.code, 3) << reply.err;
    EXPECT_THAT(reply.json()["summary"], HasSubstr(reason));
  }

  const Strings job{"--", "sh", "-c", "grep -qs fine state || exit 139"};
  const std::string history =
      "echo fine >state; commit good; echo fine 2 >state; commit a; echo broken >state; commit guilty; "
      "commit bad";
};

TEST_F(Checkouts, FetchWhatAPartialCloneLacksAndAreNeverUsedUnlessWhole) {
  shell(history +
        "; git config uploadpack.allowFilter true; git clone -q --filter=blob:none \"file://$PWD\" "
        "../partial; git clone -q --filter=blob:none \"file://$PWD\" ../cut");
  expect_guilty(execute(words_in("partial", bisecting(job))));
  shell("git -C ../cut remote set-url origin /nowhere");
  expect_inconclusive(execute(words_in("cut", bisecting(job))),
                      "nothing is known of " + hash_of("good").substr(0, 10));
}

TEST_F(Checkouts, GetTheFilesOfGitLfs) {
  if (!os::find_program("git-lfs", variables())) GTEST_SKIP() << "git-lfs is not installed";
  shell("git lfs install --skip-repo; git lfs track state; " + history +
        "; git clone -q \"file://$PWD\" ../clone");
  expect_guilty(execute(words_in("clone", bisecting(job))));
}

TEST_F(Checkouts, HaveASubmoduleThatHasMovedOrGoneSince) {
  shell(
      "git init -q ../lib; touch ../lib/part; git -C ../lib add part; git -C ../lib commit -qm Start; git "
      "submodule add -q ../lib old; "
      "echo fine >state; commit good; git mv old new; commit a; echo broken >state; commit guilty; commit "
      "bad; git rm -q new; commit later; git clone -q \"$PWD\" ../clone");
  const Strings needs_it =
      bisecting({"--", "sh", "-c", "cat */part || exit 1; grep -q fine state || exit 139"});
  expect_guilty(in_repo(needs_it));
  expect_guilty(execute(words_in("clone", needs_it)));
}

TEST_F(Checkouts, GiveNoAnswerAboutARangeWhoseEndNeverRan) {
  shell("commit good; touch runs; commit a; commit b; commit bad");
  expect_inconclusive(in_repo(bisecting({"--", "sh", "-c", "ls run? || exit 1; exit 139"})),
                      "the fault is in every version that could be used");
  expect_inconclusive(in_repo(bisecting({"--", "sh", "-c", "ls run?"})),
                      "no version that could be used had the fault");
  EXPECT_EQ(in_repo({"bisect", "--git", "a..bad", "--", "sh", "-c", "exit 139"}).json()["verdict"],
            "no-change");
}

TEST_F(Checkouts, NoticeATrialThatReadsTheUsersOwn) {
  shell(history);
  write("job.sh", fmt::format("grep -q fine '{}/repo/state' || exit 139", folder().string()));
  expect_inconclusive(in_repo(bisecting({"--", "sh", folder() / "job.sh"})),
                      "repo/state from your own checkout");
}

TEST_F(Checkouts, GetTheReproAsTheUserSeesIt) {
  shell(
      "echo 'exit 0' >staged.sh; echo fine >state; commit good; echo broken >state; commit guilty; "
      "echo 'grep -q fine sta?e || exit 139' >late.sh; commit bad; cp late.sh staged.sh; git add staged.sh");
  for (const char* repro : {"staged.sh", "late.sh"}) expect_guilty(in_repo(bisecting({"--", "sh", repro})));
}

TEST_F(Checkouts, LeaveNothingOfABuildThatIsInterrupted) {
  shell(history);
  for (const int signal : {SIGINT, SIGKILL}) {
    const fs::path note = folder() / fmt::format("pid-{}", signal);
    // As ninja does, it puts its child in another group. The first end is built, so that trials have begun.
    const std::string build = fmt::format(
        "mkdir '{0}.first' || {{ setsid sh -c 'echo $$ >\"$0.new\"; mv \"$0.new\" \"$0\"; exec sleep 600' "
        "'{0}' & wait; }}",
        note.string());
    Running running(words_in("repo", bisecting(concat({{"--build", build}, job}))), variables(), folder());
    wait_until([&] { return os::is_file(note); });
    kill(running.pid(), signal);
    EXPECT_EQ(running.finish().code, 128 + signal);
    EXPECT_FALSE(is_alive(std::stoi(os::read_file(note))));
    EXPECT_EQ(in_repo({"show"}).code, 0);
  }
  // As an earlier release left its store.
  sqlite::Database(folder() / "store/store.db", sqlite::Database::Access::read_write)
      .script(
          "UPDATE runs SET answer = json_set(answer, '$.bisection.versions[1].arm', 9) WHERE answer ->> "
          "'$.bisection.versions[1]' IS NOT NULL");
  EXPECT_EQ(in_repo({"show"}).code, 0);
}

}  // namespace
}  // namespace crashrate
