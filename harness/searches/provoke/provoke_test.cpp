#include "searches/provoke/provoke.h"

#include <csignal>

#include "model/provocation.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Provoking : public Sandbox {
 protected:
  /// A model of a bug, which shows exactly where the shell's condition holds.
  void model(const std::string& condition, const std::string& otherwise = "") const {
    write("job", fmt::format("#!/bin/bash\nR=$CRASHRATE_PROVOKE\nif [[ {} ]]; then exec '{}' segv; fi\n{}\n",
                             condition, victim_path(), otherwise));
  }

  [[nodiscard]] Reply json_of(const Strings& arguments) const {
    return crashrate(concat({{arguments.front(), "--json", "-"}, {arguments.begin() + 1, arguments.end()}}));
  }
};

TEST_F(Provoking, ARecipeHasOneSpellingAndABadOneIsRefused) {
  EXPECT_EQ(parse_recipe("linger, in=libx+0x10,hold,hold"), "hold,linger,in=libx+0x10");
  for (const auto& [recipe, advice] : Variables{{"hodl", "did you mean \"hold\""},
                                                {"nap=2ms", "no lever"},
                                                {"wake,nap=5s", "nap=2ms"},
                                                {"mix,hold", "whole recipe"},
                                                {"linger,in=x", "would change nothing"}}) {
    const Reply reply = crashrate({"run", "--provoke", recipe, "--", "true"});
    EXPECT_EQ(reply.code, 2);
    EXPECT_THAT(reply.words(), HasSubstr(advice));
  }
}

TEST_F(Provoking, AHeldWorkerOutlivesExitInAChildProcessToo) {
  const auto result = run({"-n", "4", "--provoke", "hold", "--", "sh", "-c", R"("$0" leave-worker; true)",
                           victim_path("handover")})
                          .result();
  EXPECT_EQ(result["signatures"].at(0)["cause"]["kind"], "thread-at-exit");
  EXPECT_EQ(result["conditions"]["provoke"], "hold");
  EXPECT_THAT(result["summary"], HasSubstr("is not the natural rate"));
}

TEST_F(Provoking, AnAimSparesOtherCode) {
  const auto was_held = [&](const std::string& aim) {
    return run({"-n", "1", "--provoke", "hold,in=" + aim, "--", victim_path("handover"), "spin"}).code == 1;
  };
  EXPECT_FALSE(was_held("libnothing"));
  EXPECT_TRUE(was_held("handover"));
}

TEST_F(Provoking, ACorrectProgramStaysCorrectUnderEveryLever) {
  Strings names;
  for (const auto& lever : levers()) {
    if (!lever.acts_on_gpu) names.emplace_back(lever.name);
  }
  for (const auto& recipe : concat({names, {join(names, ","), "mix"}})) {
    const Reply reply =
        run({"-n", "3", "--seed", "1", "--provoke", recipe, "--", victim_path("handover"), "sum"});
    EXPECT_EQ(reply.result()["outcomes"]["passed"], 3) << recipe;
  }
  const Reply python = run(
      {"-n", "7", "--provoke", "mix", "--", "python3", "-c",
       "import concurrent.futures as f; assert sum(f.ThreadPoolExecutor(3).map(abs, range(50))) == 1225"});
  EXPECT_EQ(python.result()["outcomes"]["passed"], 7);
}

TEST_F(Provoking, ALeverLeavesNoTraceInASignature) {
  const auto plain = run({"-n", "1", "--", victim_path("handover"), "lock-nothing"}).result();
  const auto provoked =
      run({"-n", "1", "--provoke", "hold,unlock,alloc", "--", victim_path("handover"), "lock-nothing"})
          .result();
  EXPECT_EQ(provoked["signatures"].at(0)["id"], plain["signatures"].at(0)["id"]);
  EXPECT_EQ(provoked["signatures"][0]["frames"], plain["signatures"][0]["frames"]);
  EXPECT_THAT(provoked.dump(), Not(HasSubstr("provoker")));
  EXPECT_NE(provoked["conditions"]["id"], plain["conditions"]["id"]);
}

TEST_F(Provoking, TheTimeThatALeverTakesMakesNoHang) {
  const Strings flags{"-n", "1", "--timeout", "2s", "--provoke", "hold,wake,one-cpu,nap=999ms", "--"};
  EXPECT_EQ(run(concat({flags, {victim_path("handover"), "spin"}})).result()["outcomes"]["hung"], 0);
  EXPECT_EQ(run(concat({flags, {victim_path(), "hang"}})).result()["outcomes"]["hung"], 1);
}

TEST_F(Provoking, TheSearchFollowsThePlainBugAndReportsAnother) {
  model("$R == *unlock* || $CRASHRATE_TRIAL == 1 && -z $R && ! -e seen",
        fmt::format("touch seen; [[ $R == *hold* ]] && exec '{}' fpe; true", victim_path()));
  const Reply reply = json_of({"provoke", "-n", "900", "--", "./job"});
  const auto json = reply.json();
  EXPECT_EQ(reply.code, 0);
  EXPECT_EQ(json["verdict"], "provoked");
  EXPECT_THAT(json["recipe"], HasSubstr("unlock"));
  EXPECT_EQ(json["provoked"]["faults"]["rate"], 1.0);
  EXPECT_EQ(json["plain"]["faults"]["count"], 0);
  EXPECT_TRUE(json["plain"]["conditions"]["provoke"].is_null());
  EXPECT_NE(json["plain"]["seed"], json["results"][0]["seed"]);
  EXPECT_THAT(json["summary"],
              testing::ContainsRegex("after it releases a lock.*Another bug.*under hold.*SIGFPE"));
}

TEST_F(Provoking, NoFaultHasItsBoundAndACrashThatAlwaysShowsHasNoGain) {
  const Reply clean = json_of({"provoke", "-n", "200", "--", "true"});
  EXPECT_EQ(clean.code, 0);
  EXPECT_EQ(clean.json()["verdict"], "no-fault");
  EXPECT_THAT(clean.json()["summary"], HasSubstr("could still be as high as"));
  std::int64_t trials = 0;
  for (const auto& result : clean.json().at("results").get<std::vector<nlohmann::json>>())
    trials += result["trials"].get<int>();
  EXPECT_LE(trials, 200);
  EXPECT_GT(json_of({"resume", "--more", "200"}).json()["results"].size(), clean.json()["results"].size());

  EXPECT_EQ(json_of({"provoke", "-n", "300", "--", victim_path(), "segv"}).json()["verdict"], "no-gain");
  EXPECT_EQ(json_of({"provoke", "-n", "100", "--", "false"}).code, 3);
}

TEST_F(Provoking, AnInterruptedSearchIsResumed) {
  make_fifo("started");
  model("$R == *switch* || $R == *linger*",
        "if [[ $R == *unlock* && ! -e once ]]; then touch once; echo >started; sleep 100; fi");
  Running search = start({"provoke", "-n", "900", "--", "./job"});
  std::ignore = lines_of("started");
  kill(search.pid(), SIGINT);
  EXPECT_EQ(search.finish().code, 130);
  EXPECT_EQ(json_of({"resume"}).json()["verdict"], "provoked");
}

TEST_F(Provoking, AutoSearchesFirstAndServesEveryArm) {
  model("$1 -lt 3 && $R == *alloc*");
  const auto bisection =
      json_of({"bisect", "--values", "1,2,3,4", "--provoke", "auto", "--", "./job", "{}"}).json();
  EXPECT_EQ(bisection["verdict"], "fixed");
  EXPECT_EQ(bisection["changes"].at(0)["after"], "3");
  EXPECT_THAT(bisection["summary"], HasSubstr("not the natural rates"));

  const auto comparison = json_of({"compare", "-a", "./job 4", "-b", "./job 1", "--provoke", "auto"}).json();
  EXPECT_EQ(comparison["verdict"], "b-worse");
  EXPECT_THAT(comparison["arms"][0]["conditions"]["provoke"], HasSubstr("alloc"));
  EXPECT_EQ(run({"-n", "5", "--provoke", "auto", "--", "./job", "1"}).result()["faults"]["count"], 5);
}

TEST_F(Provoking, AGateUnderAMixCatchesWhatAPlainOneMisses) {
  model("$R == *gil*");
  EXPECT_EQ(run({"--max-rate", "20%", "--", "./job"}).code, 0);
  EXPECT_EQ(run({"--max-rate", "20%", "--provoke", "mix", "--", "./job"}).code, 1);
}

TEST_F(Provoking, ADeviceFaultIsNotProvokedTwice) {
  write("job",
        "#!/bin/sh\necho >>log x; echo 'CUDA error: an illegal memory access was encountered'; exit 1");
  const Reply search = json_of({"provoke", "--", "./job"});
  EXPECT_EQ(search.code, 3);
  EXPECT_THAT(search.words(), HasSubstr("--repeat-device-faults"));
  EXPECT_EQ(run({"-n", "5", "--provoke", "hold", "--", "./job"}).code, 1);
  EXPECT_EQ(lines_of("log").size(), 2);
  EXPECT_EQ(run({"-n", "5", "--provoke", "hold", "--repeat-device-faults", "--", "./job"}).result()["trials"],
            5);
}

TEST_F(Provoking, AMaintainerGetsTheSameEffectWithOrWithoutCrashrate) {
  model("$R == hold && $(cat /proc/self/maps) == *provoker.so*");
  for (const auto& [recipe, count] : Variables{{"hold", "14 exit 139"}, {"mix", "2 exit 139"}}) {
    run({"-n", "14", "--provoke", recipe, "--", "./job"});
    const std::string report = crashrate({"report", "--format", "md"}).out;
    ASSERT_EQ(crashrate({"report", "-o", "bundle.zip"}).code, 0);
    EXPECT_EQ(json_of({"replay", "--yes", "-n", "7", "bundle.zip"}).json()["reproduced"], true);

    EXPECT_THAT(report, HasSubstr("provoked runs)"));
    const auto block = [&](const std::string& start) {
      const auto from = report.find(start);
      return report.substr(from, report.find("```", from) - from);
    };
    write("provoker.c", block("// Makes rare races common"));
    EXPECT_THAT(execute({"bash", "-c", block(report.substr(report.rfind("```sh\n") + 6, 40))}).out,
                HasSubstr(count));
  }
}

TEST_F(Provoking, TrialsThatOnlyFailAreNamedAndAGivenTimeoutIsKept) {
  const Reply reply = crashrate({"provoke", "-n", "200", "--timeout", "77s", "--json", "-", "--", "sh", "-c",
                                 "[ -z \"$CRASHRATE_PROVOKE\" ] || [ $(({trial} % 2)) = 0 ]"});
  EXPECT_THAT(reply.json()["summary"], testing::AllOf(HasSubstr("failed without a crash, and were set aside"),
                                                      HasSubstr("--match outcome:failed")));
  const auto results = reply.json()["results"];
  EXPECT_EQ(results.back()["conditions"]["timeout"], 77);
}

TEST(ARecipe, IsUsedOnlyIfItsGainWasShownOrPlainTrialsNeverFault) {
  const auto is_used = [](ProvokeVerdict verdict, int plain_faults) {
    ::crashrate::Run run{.arms = {{}, {.spec = {.options = {.provoke = "hold"}}}}};
    run.arms[0].tally.add(Outcome::crashed, SIGSEGV, Role::fault, plain_faults);
    run.arms[1].tally.add(Outcome::crashed, SIGSEGV, Role::fault, 5);
    Provoke search;
    search.answer = {.verdict = verdict, .plain = 0, .provoked = 1};
    return search.is_worth_using(run);
  };
  EXPECT_FALSE(is_used(ProvokeVerdict::inconclusive, 3));
  EXPECT_TRUE(is_used(ProvokeVerdict::inconclusive, 0));
  EXPECT_TRUE(is_used(ProvokeVerdict::provoked, 3));
}

}  // namespace

}  // namespace crashrate
