#include <csignal>

#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Slots : public Sandbox {
 protected:
  void expect_nothing_left(std::size_t daemons) const {
    const Strings pids = lines_of("pids");
    EXPECT_EQ(pids.size(), daemons);
    for (const auto& pid : pids) EXPECT_FALSE(is_alive(std::stoi(pid))) << pid;
    EXPECT_TRUE(fs::is_empty(folder() / "tmp"));
  }

  /// Returns once three trials have finished, and the fourth has left a daemon and hangs.
  Running start_and_reach_fourth_trial() {
    make_fifo("fifo");
    Running running =
        start({"run", "-n", "9", "--json", "-", "--", "sh", "-c",
               R"([ {trial} -lt 4 ] && exit; trap '' TERM; "$0" daemon pids; echo $PPID >fifo; sleep 600)",
               victim_path()});
    supervisor_ = std::stoi(lines_of("fifo").at(0));
    return running;
  }

  [[nodiscard]] pid_t supervisor() const { return supervisor_; }

 private:
  pid_t supervisor_ = 0;
};

TEST_F(Slots, EveryTenthOfTwoHundredIsExactlyTwenty) {
  const auto result = run({"-n", "200", "-j", "4", "--", victim_path(), "every", "10"}).result();
  EXPECT_EQ(result["trials"], 200);
  EXPECT_EQ(result["exit_139"]["count"], 20);
  EXPECT_EQ(result["outcomes"]["passed"], 180);
}

TEST_F(Slots, TheCommandRunsExactlyNTimesWithItsOwnNumberSeedAndFolder) {
  const std::string script = R"([ "$0 $1 $2" = "$CRASHRATE_TRIAL $CRASHRATE_SEED $CRASHRATE_TMP" ] &&
                                mkdir "$2/mine" && chmod 0 "$2/mine" && echo "$0:$1" >>log)";
  EXPECT_EQ(
      run({"-n", "4", "-j", "3", "--seed", "100", "--", "sh", "-c", script, "{trial}", "{seed}", "{tmp}"})
          .code,
      0);
  EXPECT_THAT(lines_of("log"), testing::UnorderedElementsAre("1:101", "2:102", "3:103", "4:104"));
  EXPECT_TRUE(fs::is_empty(folder() / "tmp"));
}

TEST_F(Slots, TrialsReallyRunAtOnce) {
  make_fifo("fifo");
  EXPECT_EQ(
      run({"-n", "2", "-j", "2", "--", "sh", "-c", "if [ {trial} = 1 ]; then cat fifo; else echo >fifo; fi"})
          .code,
      0);
}

TEST_F(Slots, ATrialStartsWithDefaultSignalsNoInputAndNoStrayDescriptors) {
  write("probe",
        "#!/bin/sh\ncat; ulimit -c; ls /proc/self/fd; exec grep -E 'Sig(Blk|Ign)' /proc/self/status");
  execute(
      {"bash", "-c", R"(trap '' CHLD INT USR1; exec "$0" run -n 1 -- ./probe 7</dev/null)", program_path()});
  EXPECT_EQ(output_of_trial(), "0\n0\n1\n2\n3\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
}

TEST_F(Slots, ADaemonDoesNotOutliveAPassOrATimeout) {
  EXPECT_EQ(run({"-n", "3", "-j", "2", "--", victim_path(), "daemon", "pids"}).code, 0);
  expect_nothing_left(3);
  const auto result =
      run({"-n", "1", "--timeout", "2s", "--", victim_path(), "daemon-and-hang", "pids"}).result();
  EXPECT_EQ(result["outcomes"]["hung"], 1);
  expect_nothing_left(4);
}

class Interrupts : public Slots, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Each, Interrupts, testing::Values(SIGINT, SIGTERM));

TEST_P(Interrupts, KeepTheFinishedTrials) {
  Running running = start_and_reach_fourth_trial();
  kill(running.pid(), GetParam());
  const Reply reply = running.finish();
  EXPECT_EQ(reply.code, 128 + GetParam());
  EXPECT_EQ(reply.json()["complete"], false);
  EXPECT_EQ(reply.result()["trials"], 3);
  EXPECT_EQ(reply.result()["verdict"], "inconclusive");
  EXPECT_EQ(reply.result()["interval"], "confidence-sequence");
  EXPECT_EQ(crashrate({"show", "--json", "-"}).json(), reply.json());
  expect_nothing_left(1);
}

TEST_F(Slots, TrialsAfterACancelledOneAreStoredButDoNotBiasTheRate) {
  make_fifo("fifo");
  Running running =
      start({"run", "-j", "2", "--json", "-", "--", "sh", "-c",
             "case {trial} in 1) ;; 2) sleep 600;; 6) echo >fifo; sleep 600;; *) exit 139;; esac"});
  std::ignore = lines_of("fifo");
  kill(running.pid(), SIGINT);
  const Reply reply = running.finish();
  EXPECT_EQ(reply.result()["trials"], 1);
  EXPECT_EQ(reply.result()["uncounted"], 3);
  EXPECT_THAT(reply.words(), HasSubstr("3 trials (3 with the fault)"));
}

TEST_F(Slots, KillingTheHarnessLosesNoFinishedTrialAndLeavesNothing) {
  Running running = start_and_reach_fourth_trial();
  kill(running.pid(), SIGKILL);
  running.finish();
  EXPECT_EQ(crashrate({"show", "--json", "-"}).result()["trials"], 3);
  expect_nothing_left(1);
}

TEST_F(Slots, KillingASupervisorIsTheHarnessesFailureAndNotACrash) {
  Running running = start_and_reach_fourth_trial();
  kill(supervisor(), SIGKILL);
  const Reply reply = running.finish();
  EXPECT_EQ(reply.code, 4);
  EXPECT_THAT(reply.err, HasSubstr("supervisor"));
  EXPECT_EQ(reply.result()["outcomes"]["passed"], 3);
  EXPECT_EQ(reply.result()["trials"], 3);
  expect_nothing_left(1);
}

TEST_F(Slots, AChattyTrialPassesAndKeepsBothEnds) {
  EXPECT_EQ(run({"-n", "1", "--", "seq", "1000000"}).code, 0);
  const std::string output = output_of_trial();
  EXPECT_TRUE(output.starts_with("1\n2\n") && output.ends_with("999999\n1000000\n"));
  EXPECT_THAT(output, HasSubstr("[6823360 bytes omitted]"));
}

TEST_F(Slots, AreSpreadOverTheVisibleGpus) {
  pretend_gpus(2);
  set_variable("CUDA_VISIBLE_DEVICES", "GPU-b,3");
  const auto devices_seen = [&](Strings flags) {
    fs::remove(folder() / "log");
    flags.insert(flags.end(), {"-n", "2", "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES >>log"});
    EXPECT_EQ(run(flags).result()["conditions"]["gpu"], "Model GPU");
    return lines_of("log");
  };
  EXPECT_THAT(devices_seen({"-j", "2"}), testing::UnorderedElementsAre("GPU-b", "3"));
  EXPECT_THAT(devices_seen({"-j", "2", "--no-spread"}), ElementsAre("GPU-b,3", "GPU-b,3"));
  EXPECT_THAT(devices_seen({}), ElementsAre("GPU-b,3", "GPU-b,3"));
}

}  // namespace
}  // namespace crashrate
