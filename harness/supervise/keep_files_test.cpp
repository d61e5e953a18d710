#include "os/machine.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class KeptFiles : public Sandbox {
 protected:
  [[nodiscard]] Strings kept() const {
    Strings names;
    for (const auto& file : os::glob(folder(), ".crashrate/files/*/case-*/*"))
      names.push_back(file.parent_path().filename() / file.filename());
    return names;
  }
};

TEST_F(KeptFiles, AreThoseThatAFaultingTrialWrote) {
  fs::last_write_time(write("old.log", "mine"), fs::file_time_type::clock::now() - std::chrono::hours(1));
  run({"-n", "2", "--collect", "*.log", "--", "sh", "-c",
       "echo x >'{tmp}/a.log'; echo y >b.log; touch c.txt; [ {trial} = 1 ] || exit 139"});
  EXPECT_THAT(kept(), testing::UnorderedElementsAre("case-1-trial-2/a.log", "case-1-trial-2/b.log"));
  EXPECT_TRUE(fs::exists(folder() / "b.log"));
}

TEST_F(KeptFiles, MayBeDeepOrAWholeFolder) {
  const Strings job{"--", "sh", "-c", "mkdir -p a/b out; touch a/b/x.log out/y; exit 139"};
  EXPECT_THAT(run(concat({{"-n", "1", "--collect", "none"}, job})).words(), HasSubstr("matched no file"));
  run(concat({{"-n", "1", "--collect", "**/*.log", "--collect", "out"}, job}));
  EXPECT_EQ(kept().size(), 2);
}

TEST_F(KeptFiles, StayWithinTheLimitAcrossSlots) {
  const Reply reply = run({"-n", "8", "-j", "4", "--collect", "{tmp}/big", "--keep-limit", "25K", "--", "sh",
                           "-c", "head -c 10000 /dev/zero >'{tmp}/big'; exit 139"});
  EXPECT_EQ(kept().size(), 2);
  EXPECT_THAT(reply.words(), HasSubstr("--keep-limit"));
}

TEST_F(KeptFiles, IncludeACoreOnlyWhenAsked) {
  if (os::core_pattern().find_first_of("|/") != std::string::npos ||
      execute({"sh", "-c", "ulimit -Hc"}).out != "unlimited\n") {
    GTEST_SKIP() << "this machine does not write cores beside the process";
  }
  run({"-n", "1", "--", victim_path(), "segv"});
  EXPECT_THAT(kept(), IsEmpty());
  run({"-n", "2", "--core", "--", victim_path(), "segv"});
  EXPECT_EQ(kept().size(), 2);
  EXPECT_THAT(os::glob(folder(), "core*"), IsEmpty());
}

TEST_F(KeptFiles, AreSparedACoreCollectorByTheOneLimitThatItHeeds) {
  if (execute({"sh", "-c", "ulimit -Hc"}).out == "0\n") GTEST_SKIP() << "the hard limit on cores is 0";
  run({"-n", "1", "--", "grep", "core", "/proc/self/limits"});
  EXPECT_THAT(output_of_trial(), testing::ContainsRegex("core file size +1 "));
}

}  // namespace
}  // namespace crashrate
