#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Outcomes : public Sandbox {
 protected:
  /// The stored record of a single trial.
  [[nodiscard]] nlohmann::json trial_of(const Strings& command, Strings flags = {}) const {
    flags.insert(flags.end(), {"-n", "1", "--"});
    flags.insert(flags.end(), command.begin(), command.end());
    run(flags);
    return crashrate({"show", "--trial", "1", "--json", "-"}).json().at("trial");
  }

  [[nodiscard]] std::string outcome_of(const std::string& script, const Strings& flags = {}) const {
    return trial_of({"sh", "-c", script}, flags).at("outcome");
  }
};

TEST_F(Outcomes, RealFaultsAreCrashesWithTheirSignal) {
  for (const auto& [mode, signal] : Variables{{"segv", "SIGSEGV"},
                                              {"bus", "SIGBUS"},
                                              {"fpe", "SIGFPE"},
                                              {"ill", "SIGILL"},
                                              {"throw", "SIGABRT"},
                                              {"segv-at-exit", "SIGSEGV"}}) {
    const auto trial = trial_of({victim_path(), mode});
    EXPECT_EQ(trial["outcome"], "crashed") << mode;
    EXPECT_EQ(trial["signal"], signal) << mode;
    EXPECT_EQ(trial["observed"], "signal") << mode;
  }
}

TEST_F(Outcomes, ExitCodesAreReadAsShellsWriteThem) {
  for (const auto& [code, outcome] : Variables{{"0", "passed"},
                                               {"1", "failed"},
                                               {"77", "not_run"},
                                               {"127", "failed"},
                                               {"130", "failed"},
                                               {"134", "crashed"},
                                               {"137", "killed"},
                                               {"139", "crashed"},
                                               {"143", "killed"},
                                               {"159", "crashed"}}) {
    EXPECT_EQ(outcome_of("exit " + code), outcome) << code;
  }
  EXPECT_EQ(trial_of({"sh", "-c", "exit 139"})["observed"], "exit-code");
  EXPECT_EQ(outcome_of("kill -KILL $$"), "killed");
  EXPECT_EQ(outcome_of("kill -USR1 $$"), "killed");
}

TEST_F(Outcomes, AHandledSignalIsAPass) {
  EXPECT_EQ(trial_of({victim_path(), "handled"})["outcome"], "passed");
}

TEST_F(Outcomes, AStickyErrorIsAGpuFaultUnlessTheTrialExitsZero) {
  const std::string report =
      "seq 50000; echo CUDA error: an illegal memory access was encountered; seq 50000; ";
  EXPECT_EQ(outcome_of(report + "exit 1"), "gpu_fault");
  EXPECT_EQ(outcome_of(report + "kill -ABRT $$"), "gpu_fault");
  EXPECT_EQ(outcome_of(report + "exit 0"), "passed");
}

TEST_F(Outcomes, WithoutTheReachedTextOnlyAFaultCounts) {
  const Strings flags{"--reached", "ready"};
  EXPECT_EQ(outcome_of("exit 0", flags), "not_run");
  EXPECT_EQ(outcome_of("exit 1", flags), "not_run");
  EXPECT_EQ(outcome_of("exit 139", flags), "crashed");
  EXPECT_EQ(outcome_of("echo ready; exit 1", flags), "failed");
  EXPECT_EQ(outcome_of("echo boom; exit 1", {"--reached", "ready", "--match", "text:boom"}), "failed");
}

TEST_F(Outcomes, ATimeoutIsHungHoweverTheProgramThenEnds) {
  EXPECT_EQ(trial_of({victim_path(), "hang"}, {"--timeout", "50ms"})["outcome"], "hung");
  EXPECT_EQ(outcome_of("trap 'exit 0' TERM; sleep 600", {"--timeout", "200ms"}), "hung");
  EXPECT_EQ(outcome_of("trap 'kill -SEGV $$' TERM; sleep 600", {"--timeout", "200ms"}), "hung");
}

TEST_F(Outcomes, AProgramThatCannotStartIsNotRunAndSaysWhy) {
  write("dos.sh", "#!/bin/sh\r\n");
  write("plain.txt", "");
  EXPECT_THAT(trial_of({"no-such-program"})["message"], HasSubstr("not on the PATH"));
  EXPECT_THAT(trial_of({"./dos.sh"})["message"], HasSubstr("line endings"));
  EXPECT_EQ(trial_of({"./plain.txt"})["outcome"], "not_run");
}

TEST_F(Outcomes, TheMessageIsTheTellingLine) {
  EXPECT_EQ(trial_of({victim_path(), "throw", "no luck"})["message"], "what():  no luck");
  EXPECT_EQ(trial_of({"sh", "-c", "echo 'ValueError: bad'; echo advice; exit 1"})["message"],
            "ValueError: bad");
  EXPECT_EQ(trial_of({"sh", "-c", "echo unrelated; kill -ABRT $$"})["message"], "");
}

}  // namespace
}  // namespace crashrate
