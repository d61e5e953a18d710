#include <csignal>

#include "testing/slurm_sandbox.h"

namespace crashrate {
namespace {

class Slurm : public SlurmSandbox {
 protected:
  /// The first trials numbered 3 and 7 have Slurm cancel and requeue their own tasks, and turn its SIGTERM
  /// into a SIGSEGV, which must not count. Each trial that gets to its end is listed in `ended`.
  void write_troubled(const std::string& ending) const {
    write("troubled.sh", R"(#!/bin/sh
trap 'kill -SEGV $$' TERM
task=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
if [ $CRASHRATE_TRIAL = 3 ] && mkdir cancelled; then scancel $task; sleep 600; fi
if [ $CRASHRATE_TRIAL = 7 ] && mkdir requeued; then scontrol requeue $task; sleep 600; fi
echo $CRASHRATE_TRIAL ${SLURM_RESTART_COUNT:-0} >> ended
)" + ending);
  }
};

TEST_F(Slurm, CountsAreExactThoughOneTaskIsCancelledAndOneRequeued) {
  write_troubled("[ $((CRASHRATE_TRIAL % 4)) != 0 ] || kill -SEGV $$\n");
  const Reply reply = run({"--slurm-batch", "5", "-n", "20", "--", "./troubled.sh"});
  ASSERT_EQ(reply.code, 1) << reply.err;
  const auto result = reply.result();
  EXPECT_EQ(result["outcomes"],
            R"({"passed":15,"crashed":5,"gpu_fault":0,"failed":0,"hung":0,"killed":0})"_json);
  EXPECT_EQ(result["interval"], "clopper-pearson");
  EXPECT_THAT(lines_of("ended"), testing::IsSupersetOf({"3 0", "7 1"}));
  EXPECT_THAT(reply.words(), HasSubstr("Some Slurm tasks ended early"));
  EXPECT_FALSE(fs::exists(folder() / ".crashrate/files" / reply.json()["run"].get<std::string>() / "slurm"));
}

TEST_F(Slurm, TrialsAreProvokedOnTheNode) {
  const auto result = run({"--slurm", "-n", "2", "--provoke", "hold", "--", "sh", "-c",
                           "[ $CRASHRATE_PROVOKE = hold ] && grep -q provoker /proc/self/maps"})
                          .result();
  EXPECT_EQ(result["outcomes"]["passed"], 2);
}

TEST_F(Slurm, ABisectionEndsThoughOneTaskIsCancelledAndOneRequeued) {
  write_troubled("[ $1 -lt 3 ] || kill -SEGV $$\n");
  const Reply reply = crashrate({"bisect", "--json", "-", "--slurm-batch", "4", "--slurm-tasks", "2",
                                 "--values", "1,2,3,4", "--", "./troubled.sh", "{}"});
  ASSERT_EQ(reply.code, 0) << reply.err;
  const auto answer = reply.json();
  EXPECT_EQ(answer["changes"][0]["after"], "3");
  EXPECT_TRUE(fs::exists(folder() / "cancelled"));
  EXPECT_THAT(lines_of("ended"), testing::Contains("7 1"));
  for (const auto& version : answer["versions"]) {
    EXPECT_EQ(version["outcomes"][version["name"] < "3" ? "passed" : "crashed"], version["trials"]);
    EXPECT_EQ(version["uncounted"], 0);
  }
}

TEST_F(Slurm, OneBadNodeStandsOutAndItsNameStaysOutOfReports) {
  pretend_gpus(1);
  // Each node waits for the other, so each takes one of the two tasks.
  const char* script =
      "touch $SLURMD_NODENAME; until [ -e good -a -e bad ]; do sleep .1; done; "
      "[ $SLURMD_NODENAME = good ] || kill -SEGV $$";
  const Reply reply = run({"--slurm-batch", "20", "-n", "40", "--", "sh", "-c", script});
  const auto places = reply.result()["places"];
  ASSERT_EQ(places.size(), 2) << reply.err;
  EXPECT_THAT(reply.words(), HasSubstr("bad GPU-a0000000 20 of 20"));
  EXPECT_EQ(places[0]["stands_out"], true);
  EXPECT_EQ(places[1]["stands_out"], false);
  EXPECT_EQ(reply.result()["conditions"]["gpu"], "Model GPU");

  crashrate({"report", "-o", "b.zip"});
  execute({"python3", "-m", "zipfile", "-e", "b.zip", "b"});
  EXPECT_THAT(os::read_file(folder() / "b/result.json"),
              testing::AllOf(HasSubstr("[node 1]"), Not(HasSubstr("\"bad\""))));
}

TEST_F(Slurm, AnInterruptCancelsOnlyItsOwnJobs) {
  execute({"sbatch", "--hold", "--job-name=stranger", "--wrap=true"});
  make_fifo("started");
  Running harness = start(
      {"run", "--slurm", "-n", "30", "--", "sh", "-c", "[ {trial} != 1 ] || echo > started; sleep 600"});
  std::ignore = lines_of("started");
  kill(harness.pid(), SIGINT);
  EXPECT_EQ(harness.finish().code, 130);
  wait_until([&] { return queue().size() <= 1; });
  EXPECT_THAT(queue(), ElementsAre("stranger"));
  EXPECT_EQ(crashrate({"show", "--json", "-"}).result()["trials"], 0);
}

TEST_F(Slurm, ResumeImportsWhatTasksRecordedAfterTheCoordinatorWasKilled) {
  make_fifo("started");
  Running harness = start({"run", "--slurm", "-n", "6", "--", "sh", "-c",
                           "[ {trial} != 1 ] || echo > started; echo {trial} >> ran"});
  std::ignore = lines_of("started");
  kill(harness.pid(), SIGKILL);
  harness.finish();
  wait_until([&] { return queue().empty(); });
  const Reply reply = crashrate({"resume", "--json", "-"});
  EXPECT_EQ(reply.result()["outcomes"]["passed"], 6) << reply.err;
  EXPECT_EQ(lines_of("ran").size(), 6);
}

TEST_F(Slurm, LibrariesAreReadWhereTheyRanAndADifferenceIsNamed) {
  const fs::path library = write("site/libmodel.so", os::read_file(victim_path("libannounce.so")));
  write("site/model-0.dist-info/RECORD", "libmodel.so,,\n");
  // Each task finds another release at the one path, as two nodes might.
  const Reply reply = run(
      {"--slurm-batch", "1", "--slurm-tasks", "1", "-n", "2", "--summary", "s.md", "--", "sh", "-c",
       R"(mv site/*.dist-info site/model-{trial}.dist-info; exec "$0" load "$1")", victim_path(), library});
  EXPECT_THAT(reply.result()["conditions"]["libraries"].dump(), HasSubstr("model 1 (pip)"));
  EXPECT_THAT(reply.words(), HasSubstr("was model 1 (pip) in some trials, and model 2 (pip) in others"));
  EXPECT_THAT(os::read_file(folder() / "s.md"), HasSubstr("mixes two conditions"));
  EXPECT_THAT(crashrate({"history"}).out, HasSubstr("mixed libraries"));
}

TEST_F(Slurm, ATimeLimitThatWouldHideHangsStopsTheRunUntilItIsRaised) {
  const Reply reply = run({"--sbatch=--time=1", "--max-rate", "0.5", "--", "true"});
  EXPECT_EQ(reply.code, 4);
  EXPECT_THAT(reply.words(), HasSubstr("raise --time"));
  EXPECT_EQ(crashrate({"resume", "--sbatch", "--time=1-2"}).code, 0);
}

TEST_F(Slurm, RefusedOptionsAreBadInput) {
  const Reply reply = run({"--sbatch", "-p nowhere", "--", "true"});
  EXPECT_EQ(reply.code, 2);
  EXPECT_THAT(reply.err, HasSubstr("nowhere"));
}

TEST_F(Slurm, TrialsGetTheirJobsShareOfAGpu) {
  const Reply reply = run({"--sbatch=--export=ALL,CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=25", "-n", "1", "--",
                           "sh", "-c", "[ $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE = 25 ]"});
  EXPECT_EQ(reply.code, 0) << reply.words();
}

TEST_F(Slurm, ASubmissionThatTimesOutRunsOnceWhetherOrNotItWasTaken) {
  // The first call is lost on its way there, and the answer to the third on its way back.
  write("bin/sbatch", R"(#!/bin/sh
PATH=${PATH#*:}
echo >> calls
case $(wc -l < calls) in
  1) ;;
  3) sbatch "$@" > /dev/null ;;
  *) exec sbatch "$@" ;;
esac
echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2
exit 1
)");
  set_variable("PATH", (folder() / "bin:").string() + variables().at("PATH"));
  const Reply reply = run({"--slurm", "-n", "3", "--", "sh", "-c", "echo {trial} >> ran"});
  EXPECT_EQ(reply.code, 0) << reply.err;
  EXPECT_THAT(lines_of("ran"), ElementsAre("1", "2", "3"));
  EXPECT_EQ(os::read_file(folder() / "calls").size(), 3);
}

using SlurmClusters = Sandbox;

/// The commands are models: two clusters each number their jobs from 7, and only a's first ever starts.
TEST_F(SlurmClusters, AreEachAskedForTheirOwnJobsAndEachCancelled) {
  write("bin/sbatch", R"sh(#!/bin/sh
for script; do :; done
if mkdir first; then SLURM_ARRAY_JOB_ID=6 SLURM_ARRAY_TASK_ID=0 sh "$script" >&2; echo '6;a'; exit; fi
if mkdir second; then echo '7;a'; else echo '7;b'; touch third; fi
)sh");
  // Of the first array, one task has vanished, and is sent again.
  write("bin/squeue", "#!/bin/sh\ncase \"$*\" in *--clusters=*) echo 7_0 Priority ;; esac\n");
  write("bin/scancel", "#!/bin/sh\necho \"$@\" >> cancelled\n");
  set_variable("PATH", (folder() / "bin:").string() + variables().at("PATH"));
  Running running = start({"run", "--sbatch", "-M all", "--slurm-batch", "1", "-n", "2", "--", "true"});
  wait_until([&] { return fs::exists(folder() / "third"); });
  kill(running.pid(), SIGINT);
  EXPECT_EQ(running.finish().code, 130);
  EXPECT_THAT(lines_of("cancelled"), ElementsAre("--quiet --clusters=a 7_0", "--quiet --clusters=b 7_0"));
}

}  // namespace
}  // namespace crashrate
