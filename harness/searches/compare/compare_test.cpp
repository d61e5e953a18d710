#include "searches/compare/compare.h"

#include "testing/model_world.h"

namespace crashrate {
namespace {

struct CompareScore {
  double a_worse = 0;
  double b_worse = 0;
  double mean_trials = 0;
};

CompareScore simulate_comparison(std::array<unsigned, 2> percent, int runs) {
  std::mt19937_64 random(1);
  CompareScore score;
  for (int run = 0; run < runs; ++run) {
    Pairing pairing{0, 1};
    PairedPolicy policy({&pairing}, 0.05, PairedPolicy::usual_cap, run);
    while (!policy.decided()) {
      const int arm = policy.next().value_or(-1);
      policy.observe({arm, random() % 100 < percent.at(arm) ? Shows::fault : Shows::no_fault});
      score.mean_trials += 1.0 / runs;
    }
    const CompareVerdict verdict = pairing.verdict;
    score.a_worse += verdict == CompareVerdict::a_worse ? 1.0 / runs : 0;
    score.b_worse += verdict == CompareVerdict::b_worse ? 1.0 / runs : 0;
  }
  std::cout << fmt::format("{}% / {}%: A worse {:.4f}, B worse {:.4f}, {:.1f} trials\n", percent[0],
                           percent[1], score.a_worse, score.b_worse, score.mean_trials);
  return score;
}

TEST(ComparePolicy, FindsARealDifferenceAtTheStatedCost) {
  for (const auto& [a, b, found, trials] :
       {std::tuple(50U, 0U, 1.0, 28), {10, 0, 1.0, 139}, {10, 2, 0.996, 292}}) {
    const CompareScore score = simulate_comparison({a, b}, 2000);
    EXPECT_NEAR(score.a_worse, found, 0.01);
    EXPECT_NEAR(score.mean_trials, trials, 0.1 * trials);
  }
}

TEST(ComparePolicy, RarelyRaisesAFalseAlarm) {
  const CompareScore score = simulate_comparison({10, 10}, 2000);
  EXPECT_LE(std::max(score.a_worse, score.b_worse), 0.025);
  EXPECT_NEAR(score.mean_trials, 976, 97);
}

TEST_F(ModelWorld, CompareJudgesEachArmAgainstTheFirst) {
  Compare search;
  search.plan = {cases_named({"old", "fixed", "same"}, 3), 40};
  const auto run = carry_out(search, [](const std::string& variant, auto number) {
    return crash_if(variant != "fixed" && number % 2 == 0);
  });
  EXPECT_EQ(search.answer.at(0).verdict, CompareVerdict::a_worse);
  EXPECT_EQ(search.answer.at(1).verdict, CompareVerdict::no_difference_shown);
  EXPECT_EQ(search.verdict(), "difference-shown");
  EXPECT_THAT(search.summary(run).at(0),
              HasSubstr("8 had a fault only with model:old, and 0 only with model:fixed"));
}

using CompareCli = Sandbox;

TEST_F(CompareCli, NamesTheWorseCommandAndHowTheLibrariesDiffer) {
  const std::string victim = shell_join(Strings{victim_path()});
  const Reply reply = crashrate({"compare", "--json", "-", "-a", victim, "-b",
                                 victim + " load '" + victim_path("libfragile1.so") + "' every 2"});
  EXPECT_EQ(reply.code, 0);
  EXPECT_EQ(reply.json()["verdict"], "b-worse");
  EXPECT_EQ(reply.json()["arms"][1]["signatures"].size(), 1);
  EXPECT_EQ(reply.json()["arms"][1]["interval"], "confidence-sequence");
  EXPECT_EQ(reply.json()["comparisons"][0]["libraries"][0]["name"], "libfragile1");
  EXPECT_EQ(crashrate({"show", "--json", "-"}).json(), reply.json());
  for (const char* format : {"md", "html"})
    EXPECT_THAT(crashrate({"report", "--format", format}).out, HasSubstr("+ libfragile1: "));
}

TEST_F(CompareCli, InterleavesInRandomOrderAndNeverSaysEqual) {
  const Reply reply = crashrate({"compare", "-n", "20", "--seed", "1", "-a", "sh -c 'printf a >>log'", "-b",
                                 "sh -c \"printf b >>log\""});
  EXPECT_THAT(reply.words(), testing::AllOf(HasSubstr("No difference was shown"), Not(HasSubstr("equal"))));
  EXPECT_THAT(lines_of("log").at(0),
              testing::AllOf(testing::MatchesRegex("(ab|ba){20}"), HasSubstr("aa"), HasSubstr("bb")));
}

TEST_F(CompareCli, AnArmThatCannotWorkOrTooFewPairsAreInconclusive) {
  for (const Strings& arms : {Strings{"-a", "sh -c 'exit 139'", "-b", "false"},
                              {"-a", "sh -c 'exit 139'", "-b", "no-such-program"},
                              {"-a", "sh -c 'exit 139'", "-b", "true", "-n", "3"}}) {
    const Reply reply = crashrate(concat({{"compare", "--json", "-"}, arms}));
    EXPECT_EQ(reply.json()["verdict"], "inconclusive");
    EXPECT_EQ(reply.code, 3);
  }
}

TEST_F(CompareCli, ComparesEachVariantOrEnvironmentWithTheFirst) {
  write("x.toml",
        "command = ['sh', '-c', 'exit {code}']\nparams.code = 139\n[variant.fixed]\nparams.code = "
        "0\n[variant.same]");
  const auto comparisons =
      crashrate({"compare", "x.toml", "x.toml:fixed", "x.toml:same", "-n", "20", "-j", "3", "--json", "-"})
          .json()["comparisons"];
  EXPECT_EQ(comparisons[0]["verdict"], "a-worse");
  EXPECT_EQ(comparisons[0]["pairs"], 8);  // One more than for two arms, as alpha is shared.
  EXPECT_EQ(comparisons[1]["verdict"], "no-difference-shown");

  write("old/bin/tool", "#!/bin/sh\nexit 139");
  write("new/bin/tool", "#!/bin/sh");
  EXPECT_THAT(crashrate({"compare", "--environment", "old", "--environment", "new", "--", "tool"}).words(),
              HasSubstr("tool:old faults more often than tool:new"));
}

}  // namespace
}  // namespace crashrate
