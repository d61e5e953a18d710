#include <random>

#include "searches/run/policies.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// The share of 20,000 seeded gates that give each verdict, on independent coin flips.
std::map<Status, double> simulate_gate(Gate gate, double truth, int rivals) {
  constexpr int gates = 20000;
  std::mt19937_64 random(139);
  std::map<Status, double> shares;
  const Case spec{.schedule = {.gate = gate}};
  for (int count = 0; count < gates; ++count) {
    GatePolicy keeper(0, spec, 0.95, rivals);
    while (!keeper.decided() && keeper.next())
      keeper.observe(
          {.role = static_cast<double>(random() >> 11) * 0x1p-53 < truth ? Role::fault : Role::clean});
    shares[keeper.result().verdict] += 1.0 / gates;
  }
  testing::Test::RecordProperty(
      fmt::format("{}_{}_{}", name_of(gate.kind), truth, rivals),
      fmt::format("passed {:.4f}, failed {:.4f}", shares[Status::passed], shares[Status::failed]));
  return shares;
}

TEST(GateErrors, ARateAtTheLimitSeldomPasses) {
  EXPECT_NEAR(simulate_gate({GateKind::max_rate, 0.1}, 0.1, 1)[Status::passed], 0.047, 0.004);
  EXPECT_NEAR(simulate_gate({GateKind::tolerate, 0.1}, 0.1, 20)[Status::passed], 0.047, 0.004);
}

TEST(GateErrors, TwentyKnownCrashesAtTheirUsualRateSeldomMakeANightRed) {
  const auto red_nights = [](int rivals) {
    return 1 - std::pow(1 - simulate_gate({GateKind::tolerate, 0.1}, 0.02, rivals)[Status::failed], 20);
  };
  EXPECT_NEAR(red_nights(20), 0.027, 0.01);
  EXPECT_NEAR(red_nights(1), 0.43, 0.05);
}

using Gates = Sandbox;

TEST_F(Gates, MaxRateSetsItsOwnNumberOfTrials) {
  write("x.toml", "command = ['true']\ntrials = 5\n");
  for (const auto& [confidence, trials] : {std::pair("0.95", 29), {"0.99", 44}}) {
    const Reply reply = run({"x.toml", "--max-rate", "10%", "--confidence", confidence, "-j", "2"});
    EXPECT_EQ(reply.code, 0);
    EXPECT_EQ(reply.result()["trials"], trials);
    EXPECT_EQ(reply.result()["gate"]["verdict"], "passed");
    EXPECT_LT(reply.result()["clean_bound"], 0.1);
  }
}

TEST_F(Gates, MaxRateFailsAtTheFirstFaultAndGivesNoRate) {
  const Reply reply = run({"--max-rate", "0.01", "--", victim_path(), "every", "7"});
  EXPECT_EQ(reply.code, 1);
  EXPECT_EQ(reply.result()["trials"], 7);
  EXPECT_EQ(reply.result()["faults"]["rate"], nullptr);
}

TEST_F(Gates, ACapOrABudgetThatComesFirstIsInconclusive) {
  for (const char* gate : {"--max-rate", "--tolerate"}) {
    const Reply capped = run({gate, "0.1", "-n", "28", "--", "true"});
    EXPECT_EQ(capped.code, 3);
    EXPECT_EQ(capped.result()["verdict"], "inconclusive");
  }
  const Reply late =
      run({"--max-rate", "0.5", "--time-budget", "100ms", "--", "sh", "-c", "[ -e go ] || sleep 600"});
  EXPECT_EQ(late.code, 3);
  write("go", "");
  EXPECT_EQ(crashrate({"resume"}).code, 0);
}

TEST_F(Gates, OnlyPassesCountTowardsPassing) {
  const Reply never = run({"--max-rate", "0.001", "--", "false"});
  EXPECT_EQ(never.code, 1);
  EXPECT_EQ(never.result()["trials"], 10);
  EXPECT_EQ(never.result()["gate"]["verdict"], "inconclusive");

  const Reply half = run({"--max-rate", "0.1", "--", "sh", "-c", "exit $(({trial} % 2))"});
  EXPECT_EQ(half.result()["outcomes"]["passed"], 29);
  EXPECT_THAT(half.words(), HasSubstr("set aside 29 trials"));
  EXPECT_THAT(half.words(), testing::ContainsRegex("set aside.*passed: the rate"));
  EXPECT_EQ(half.code, 1);
}

TEST_F(Gates, TolerateLetsAUsualRatePassAndFailsAWorseOne) {
  const Reply rare = run({"--tolerate", "0.2", "--", victim_path(), "every", "15"});
  EXPECT_EQ(rare.code, 0);
  EXPECT_EQ(rare.result()["verdict"], "faults");
  EXPECT_EQ(rare.result()["interval"], "confidence-sequence");
  EXPECT_EQ(run({"--tolerate", "0.2", "--", victim_path(), "every", "2"}).code, 1);
}

TEST_F(Gates, ANewSignatureFailsAKnownCrashUntilItIsAccepted) {
  write("known.toml", "command = ['./crash.sh']\ntolerate = '20%'\n");
  const auto crash_with = [&](const std::string& mode) {
    write("crash.sh",
          fmt::format("#!/bin/sh\n[ $CRASHRATE_TRIAL != 2 ] || exec '{}' {}\n", victim_path(), mode));
  };
  crash_with("segv");
  EXPECT_EQ(run({"known.toml"}).code, 0);
  EXPECT_EQ(run({"known.toml"}).code, 0);
  crash_with("fpe");
  EXPECT_EQ(run({"known.toml", "--match", "signal:SIGSEGV"}).result()["gate"]["verdict"], "failed");
  EXPECT_EQ(run({"known.toml", "--max-rate", "0.1"}).code, 1);
  for (int night = 0; night < 2; ++night) {
    const Reply reply = run({"known.toml"});
    EXPECT_EQ(reply.code, 1);
    EXPECT_EQ(reply.result()["gate"]["new_signature"], reply.result()["signatures"][0]["id"]);
    EXPECT_THAT(crashrate({"prune", "--keep", "1", "--yes"}).out, testing::ContainsRegex("Removed [1-9]"));
  }
  run({"known.toml", "--until-fault"});
  EXPECT_EQ(run({"known.toml"}).code, 0);
}

TEST_F(Gates, ANewSignatureFailsAKnownCrashThatHasNoGateEvenInATrialThatIsNotCounted) {
  write("known.toml",
        "command = ['sh', '-c', 'eval \"$ENDING\"']\nexpect = 'faults'\ntrials = 2\njobs = 2\n");
  set_variable("ENDING", "exit 139");
  EXPECT_EQ(run({"known.toml"}).code, 0);
  set_variable("ENDING", "[ $CRASHRATE_TRIAL = 2 ] && exit 134; sleep 600");
  const Reply reply = run({"known.toml", "--time-budget", "3s"});
  EXPECT_EQ(reply.code, 1);
  EXPECT_THAT(reply.words(), HasSubstr("is not among those that are known"));
}

class KnownCrash : public Sandbox {
 protected:
  KnownCrash() { write("k.toml", "command = ['sh', '-c', '[ {trial} != 1 ] || exit $CODE']\ntrials = 2\n"); }

  int crash(int code, Strings flags) {
    set_variable("CODE", std::to_string(code));
    flags.emplace_back("k.toml");
    return run(flags).code;
  }
  int night(int code) { return crash(code, {"--tolerate", "50%"}); }

  /// After a run of another case, so that none of this one's is the latest.
  Reply prune() {
    run({"-n", "1", "--", "true"});
    return crashrate({"prune", "--keep", "1", "--yes"});
  }
};

TEST_F(KnownCrash, ARerunByHandAcceptsNothing) {
  EXPECT_EQ(night(139), 0);
  EXPECT_EQ(crash(134, {}), 1);
  EXPECT_EQ(night(134), 1);
}

TEST_F(KnownCrash, ANightReadsNoRunAfterTheOneThatSettledIt) {
  for (int again = 0; again < 3; ++again) EXPECT_EQ(night(139), 0);
  // Reading one of these would end the night with exit 4.
  const Reply spoiled = execute(
      {"python3", "-c",
       "import sqlite3; db = sqlite3.connect('.crashrate/store.db'); "
       "print(db.execute(\"UPDATE arms SET insights = 'x' WHERE run > 1\").rowcount > 1); db.commit()"});
  EXPECT_EQ(spoiled.out, "True\n");
  EXPECT_EQ(night(139), 0);
  EXPECT_EQ(night(134), 1);
}

TEST_F(KnownCrash, AnotherRunnersNightsAcceptNothing) {
  EXPECT_EQ(night(139), 0);
  for (int again = 0; again < 2; ++again) EXPECT_EQ(crash(134, {"--tolerate", "50%", "--store", "b"}), 0);
  EXPECT_EQ(crashrate({"merge", "b"}).code, 0);
  EXPECT_EQ(night(134), 1);
  EXPECT_EQ(night(139), 0);
}

TEST_F(KnownCrash, PruningForgetsNoSignatureUnlessItEmptiesTheStore) {
  EXPECT_EQ(crash(139, {}), 1);
  EXPECT_EQ(night(139), 0);
  EXPECT_EQ(night(134), 1);
  crash(134, {"--until-fault"});
  EXPECT_THAT(prune().out, testing::AllOf(HasSubstr("Removed 1 run"), HasSubstr("Kept 3 old runs")));
  EXPECT_THAT(prune().out, HasSubstr("Kept 3 old runs"));
  EXPECT_EQ(night(136), 1);
  EXPECT_EQ(night(134), 0);
  EXPECT_EQ(night(139), 0);

  crashrate({"prune", "--keep", "0", "--yes"});
  EXPECT_EQ(night(136), 0);
}

TEST_F(Gates, InAMixedFolderEachGateIsForItsOwnKindOfCase) {
  write("all/clean.toml", "command = ['true']\n");
  write("all/known.toml", fmt::format("command = ['{}', 'every', '15']\nexpect = 'faults'\n", victim_path()));
  const Reply one = run({"all", "--max-rate", "0.2"});
  EXPECT_EQ(one.code, 0);
  EXPECT_EQ(one.result(1)["gate"]["other_rate"], 0.2);
  EXPECT_EQ(run({"all", "--max-rate", "0.2", "--tolerate", "0.2"}).result(1)["gate"]["kind"], "tolerate");
}

TEST_F(Gates, RulesThatContradictEachOtherAreRefused) {
  write("both.toml", "command = ['true']\nmax_rate = 0.1\nuntil_fault = true\n");
  EXPECT_THAT(run({"both.toml"}).err, HasSubstr("both.toml:2: a gate decides when to stop"));
  EXPECT_EQ(run({"--max-rate", "0.1", "--until-fault", "--", "true"}).code, 2);
  EXPECT_EQ(run({"--max-rate", "5", "--", "true"}).code, 2);
}

TEST_F(Gates, AKnownCrashStaysKnownUnderMaxRateWhichHoldsEveryOtherBug) {
  const std::string job =
      "command = ['sh', '-c', '[ {trial} != $NEW ] || exit 134; [ $(({trial} % 10)) != 0 ] || exit "
      "139']\nmatch = 'signal:SEGV'\n";
  write("tolerated.toml", job + "tolerate = '60%'");
  write("expected.toml", job + "expect = 'faults'");
  write("both.toml", job + "tolerate = '60%'\nmax_rate = '4%'");
  for (const Strings& night : {Strings{"tolerated.toml", "--max-rate", "4%"},
                               {"expected.toml", "--max-rate", "4%"},
                               {"both.toml"}}) {
    set_variable("NEW", "0");
    const Reply green = run(night);
    EXPECT_EQ(green.code, 0) << green.err;
    EXPECT_EQ(green.result()["trials"], 74);
    set_variable("NEW", "73");
    EXPECT_EQ(run(night).result()["gate"]["verdict"], "failed") << night[0];
  }
}

}  // namespace
}  // namespace crashrate
