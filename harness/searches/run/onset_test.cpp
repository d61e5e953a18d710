#include "testing/repository.h"

namespace crashrate {
namespace {

/// The crash is a model, in a program that each case builds.
class RedNights : public Repository {
 protected:
  RedNights() {
    write("repo/.gitignore", "prog\n");
    write("repo/prog.c", "int size = 1;\nint* place = &size;\nint main() {\n  return *place - 1;\n}\n");
    for (const char* name : {"a", "b"})
      write(fmt::format("repo/cases/{}.toml", name), "command = ['../prog']\nbuild = 'cc -g prog.c -o prog'");
    shell("commit green");
  }

  void break_it() const { shell("sed -i 's/&size/0/' prog.c; commit red"); }
};

TEST_F(RedNights, NameTheCommitsAndTheCommandAndSayOneBugOnceAtItsLine) {
  const Strings night{"run", "cases", "--max-rate", "50%", "--env", "A=b c"};
  const Reply green = in_repo(night);
  EXPECT_EQ(green.code, 0) << green.err;
  EXPECT_EQ(green.json()["commit"], (nlohmann::json{{"hash", hash_of("green")}, {"dirty", false}}));
  break_it();
  EXPECT_EQ(in_repo(night).code, 1);

  shell("commit later; echo >>prog.c");
  set_variable("GITHUB_ACTIONS", "true");
  set_variable("GITHUB_WORKSPACE", folder() / "repo");
  const Reply red = in_repo(night);
  EXPECT_EQ(red.json()["commit"]["dirty"], true);
  EXPECT_THAT(red.err,
              HasSubstr(fmt::format("crashrate triage cases/a.toml --git {:.12}..{:.12} --env 'A=b c'",
                                    hash_of("green"), hash_of("red"))));
  Strings errors = split(red.err, "\n");
  std::erase_if(errors, [](const std::string& line) { return !line.starts_with("::error"); });
  EXPECT_THAT(errors, ElementsAre(testing::StartsWith("::error file=prog.c,line=4,title=a%2C b::")));
}

TEST_F(RedNights, AreLaidToTheProgramThatWasRebuiltAndItsCommits) {
  for (int night = 0; night < 2; ++night) in_repo({"run", "a", "-n", "10"});
  break_it();
  in_repo({"run", "a", "-n", "10"});
  const auto differences = in_repo({"history"}).json()["series"][0]["changes"][0]["differences"];
  ASSERT_EQ(differences.size(), 2) << differences;
  EXPECT_EQ(differences[0]["after"], hash_of("red").substr(0, 10));
  EXPECT_THAT(differences[1]["name"], testing::EndsWith("/prog"));
}

TEST_F(RedNights, AreNotGreenIfTheBuildHasMissedAChange) {
  write("repo/size.h", "");
  const Strings night{"run", "a", "-n", "1", "--build", "[ -e prog ] || cc -include size.h prog.c -o prog"};
  EXPECT_EQ(in_repo(night).code, 0);
  EXPECT_EQ(in_repo(night).code, 0);
  shell("echo >>size.h; touch -d 2001-01-01 prog");
  EXPECT_THAT(in_repo(night).words(), HasSubstr("size.h has changed since it last did"));
  shell("rm prog");
  EXPECT_EQ(in_repo(night).code, 0);
}

TEST_F(RedNights, AreNotGreenWithAnOldProgramOrWithOneBuildOverAnother) {
  EXPECT_EQ(in_repo({"run", "a", "-n", "1"}).code, 0);
  write("repo/prog.c", "#error unfinished");
  const Reply broken = in_repo({"run", "a", "-n", "1"});
  EXPECT_EQ(broken.code, 4);
  EXPECT_THAT(broken.words(), HasSubstr("unfinished"));
  write("repo/cases/c.toml", "command = ['../prog']\nbuild = 'make'\n[variant.debug]\nenv.CFLAGS = '-g'");
  EXPECT_THAT(in_repo({"compare", "c", "c:debug"}).words(), HasSubstr("one over the other"));
}

}  // namespace
}  // namespace crashrate
