#include "testing/sandbox.h"

namespace crashrate {
namespace {

class GoogleTestSuites : public Sandbox {
 protected:
  nlohmann::json reduced(const Strings& flags) {
    const Reply reply = crashrate(
        concat({{"reduce", "--json", "-", "--seed", "1", "--tests", "--", victim_path("suite")}, flags}));
    EXPECT_EQ(reply.code, 0) << reply.err;
    return reply.json();
  }

  const nlohmann::json both{"Typed/1.Resets", "Sizes/Cache.Works/411"};
};

TEST_F(GoogleTestSuites, NameTheTestThatWasRunning) {
  const auto groups =
      run({"-n", "1", "--", victim_path("suite"), "--gtest_color=yes"}).result()["signatures"];
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0]["location"]["test"], "Sizes/Cache.Works/411");
}

TEST_F(GoogleTestSuites, MayHaveDeathTests) {
  for (const std::string style : {"fast", "threadsafe"}) {
    const Strings command{"--", victim_path("suite"), "--gtest_filter=*Death*",
                          "--gtest_death_test_style=" + style};
    EXPECT_EQ(run(concat({{"-n", "1"}, command})).result()["outcomes"]["passed"], 1) << style;
    EXPECT_EQ(crashrate(concat({{"watch"}, command})).err, "") << style;
  }
}

TEST_F(GoogleTestSuites, AChildOfTheTestsOwnIsNoDeathTest) {
  const Reply reply = run(
      {"-n", "1", "--", victim_path("suite"), "--gtest_also_run_disabled_tests", "--gtest_filter=*.Forks"});
  EXPECT_EQ(reply.result()["outcomes"]["crashed"], 1);
}

TEST_F(GoogleTestSuites, ASuiteThatDiesAsItIsSetUpIsKept) {
  EXPECT_EQ(reduced({"--gtest_also_run_disabled_tests", "--gtest_filter=Typed*:Late.*"})["minimal"],
            nlohmann::json::array({"Typed/1.Resets", "Late.*"}));
}

TEST_F(GoogleTestSuites, EndAtTheTwoTestsThoughOnlyOneTrialInFiveCrashes) {
  set_variable("ONE_IN", "5");
  const auto answer = reduced({"--gtest_brief=1"});
  EXPECT_EQ(answer["minimal"], both);
  EXPECT_EQ(answer["dies"], both[1]);
  EXPECT_EQ(answer["command"].back(), "--gtest_filter=Typed/1.Resets:Sizes/Cache.Works/411");
}

TEST_F(GoogleTestSuites, KeepTheirOrderAndLoseTheirShards) {
  // The two are tests 2 and 414, counted from 0.
  set_variable("GTEST_TOTAL_SHARDS", "2");
  set_variable("GTEST_SHARD_INDEX", "0");
  const auto answer = reduced({"--gtest_shuffle"});
  EXPECT_EQ(answer["minimal"], both);
  EXPECT_EQ(execute(answer["command"].get<Strings>()).code, 139);
}

TEST_F(GoogleTestSuites, ACTestProjectIsGatedTestByTest) {
  if (execute({"ctest", "--version"}).code != 0) GTEST_SKIP() << "ctest is not installed";
  write("my build/CTestTestfile.cmake", fmt::format(R"(add_test(sound sh -c "test $WORD = yes")
set_tests_properties(sound PROPERTIES ENVIRONMENT WORD=yes)
add_test(crashes "{}" segv)
add_test([[fails.(on purpose)]] false)
set_tests_properties([[fails.(on purpose)]] PROPERTIES WILL_FAIL TRUE)
add_test(asserts false)
add_test(skips echo "[  SKIPPED ]")
set_tests_properties(asserts skips PROPERTIES SKIP_REGULAR_EXPRESSION [[\[  SKIPPED \] ?]])
add_test(leaves sh -c "exit 9")
set_tests_properties(leaves PROPERTIES SKIP_RETURN_CODE 9)
add_test(off false)
set_tests_properties(off PROPERTIES DISABLED TRUE)
)",
                                                    victim_path()));
  const Reply reply = run({"--max-rate", "60%", "my build"});
  EXPECT_EQ(reply.code, 1);
  Variables verdicts;
  for (const auto results = reply.json()["results"]; const auto& result : results)
    verdicts[result["case"]] = result["verdict"];
  EXPECT_EQ(verdicts, (Variables{{"sound", "clean"},
                                 {"crashes", "faults"},
                                 {"asserts", "failed"},
                                 {"skips", "skipped"},
                                 {"leaves", "skipped"},
                                 {"fails.(on purpose)", "clean"}}));
  EXPECT_EQ(run({"-n", "1", "my build:^sound"}).code, 0);
  EXPECT_THAT(run({"my build:nothing"}).err, HasSubstr("has no test that matches nothing"));
}

}  // namespace
}  // namespace crashrate
