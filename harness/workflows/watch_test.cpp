#include <csignal>

#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Watching : public Sandbox {
 protected:
  [[nodiscard]] nlohmann::json latest() const {
    return crashrate({"show", "--trial", "1", "--json", "-"}).json();
  }

  [[nodiscard]] Running start_to_stall(const Strings& command) const {
    return start(concat({{"watch", "--stall", "200ms", "--json", "stall.json", "--"}, command}));
  }

  void wait_for_stall(const std::string& text) const {
    wait_until([&] { return contains(os::read_or_empty(folder() / "stall.json"), text); });
  }
};

TEST_F(Watching, ACrashIsThatOfATrial) {
  for (const auto* modes : {"throw word", "fork handler abort in-thread", "handler raise-later segv"}) {
    SCOPED_TRACE(modes);
    const Strings command = concat({{"--", victim_path()}, split(modes, " ")});
    const auto trial = run(concat({{"-n", "1"}, command})).result()["signatures"].at(0);
    const Reply reply = crashrate(concat({{"watch", "--json", "seen.json"}, command}));
    const auto result = nlohmann::json::parse(os::read_file(folder() / "seen.json"))["results"][0];
    for (const auto* field :
         {"bug", "id", "signal", "final_signal", "location", "cause", "observed", "exit_code"})
      EXPECT_EQ(result["signatures"].at(0)[field], trial[field]) << field;
    EXPECT_THAT(reply.err, HasSubstr(trial["bug"].get<std::string>()));
    EXPECT_TRUE(result["faults"]["rate"].is_null());
  }
}

TEST_F(Watching, AStackThatOverflowsInAnyThreadIsRead) {
  write("job.py", R"(import signal, sys, threading
def descend():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    __import__("ctypes").CDLL("./deep.so").deep(0)
threading.Thread(target=descend).start() if sys.argv[1:] else descend()
)");
  write("deep.c", "int deep(int n) { return deep(n + 1) + 1; }");
  ASSERT_EQ(execute({"cc", "-w", "-shared", "-fPIC", "deep.c", "-o", "deep.so"}).code, 0);
  for (const auto* job : {"job.py", "job.py thread"}) {
    const Reply reply = crashrate(concat({{"watch", "--", "python3"}, split(job, " ")}));
    EXPECT_THAT(reply.words(), testing::ContainsRegex("from a stack overflow.*job.py:4"));
  }
}

TEST_F(Watching, AFaultThatTheJobSurvivesIsNone) {
  const Reply reply = crashrate({"watch", "--", victim_path(), "survive"});
  EXPECT_EQ(reply.code, 0);
  EXPECT_EQ(reply.err, "");
  EXPECT_EQ(latest()["trial"]["outcome"], "passed");
}

TEST_F(Watching, OnlyTheEndsOfTheJobsOwnOutputAreKept) {
  set_variable("MY_TOKEN", "hunter2hunter2");
  write(
      "job",
      "echo first $MY_TOKEN; yes | head -c 3000000 | dd status=none\nword=$(echo between us); echo last >&2");
  crashrate({"watch", "--", "sh", "job"});
  const auto trial = latest()["trial"];
  const std::string output = trial["output"];
  EXPECT_THAT(output, testing::AllOf(testing::StartsWith("first"), testing::EndsWith("y\nlast\n")));
  EXPECT_THAT(output, testing::AllOf(Not(HasSubstr("hunter2")), Not(HasSubstr("between us"))));
  EXPECT_LT(output.size(), 70000);
}

TEST_F(Watching, AStallIsExplainedAndTheJobLeftAlone) {
  Running watch = start_to_stall({victim_path("mistakes"), "cross-locks"});
  wait_for_stall(R"("kind": "deadlock")");
  kill(watch.pid(), SIGTERM);
  const Reply reply = watch.finish();
  EXPECT_EQ(reply.code, 128 + SIGTERM);
  EXPECT_THAT(reply.words(), HasSubstr("It was left running"));
  EXPECT_EQ(latest()["trial"]["outcome"], "hung");
}

TEST_F(Watching, ACrashThatIsRepeatedLeavesRoomForOthersAndOutlastsAStall) {
  make_fifo("go");
  Running watch = start_to_stall(
      {"sh", "-c", R"(for n in $(seq 17); do "$0" ill; done; read line <go; "$0" bus; exec "$0" hang)",
       victim_path()});
  wait_for_stall("SIGILL");
  write("go", "\n");
  wait_for_stall("SIGBUS");
  kill(watch.pid(), SIGTERM);
  watch.finish();
  EXPECT_EQ(latest()["trial"]["signal"], "SIGILL");
  EXPECT_EQ(latest()["trial"]["later_crashes"].size(), 1);
}

TEST_F(Watching, ALaunchersExitGetsTheRankThatFailedFirst) {
  const Reply reply = crashrate({"watch", "--", "sh", "-c", R"(dd status=none <"$0"; exit 1)",
                                 victim_path("logs/torchrun_exception.log")});
  EXPECT_THAT(reply.words(), HasSubstr("It went wrong first on rank 1"));
  EXPECT_EQ(latest()["trial"]["exit_code"], 1);
}

TEST_F(Watching, SecretsOfTheJobsOwnProcessesReachNoReport) {
  write("job", "export DB_PASSWORD=hunter2hunter2; echo $DB_PASSWORD; exec \"$1\" segv $DB_PASSWORD");
  crashrate({"watch", "--", "sh", "job", victim_path()});
  EXPECT_THAT(crashrate({"report"}).out, testing::AllOf(HasSubstr("SIGSEGV"), Not(HasSubstr("hunter2"))));
}

TEST_F(Watching, AJobThatGetsOverItsStallHasPassed) {
  make_fifo("go");
  Running watch = start_to_stall({"sh", "-c", "read line <go"});
  wait_for_stall("hung");
  write("go", "\n");
  EXPECT_EQ(watch.finish().code, 0);
  const auto run = latest();
  EXPECT_EQ(run["trial"]["outcome"], "passed");
  EXPECT_THAT(run["results"][0]["notes"].dump(), HasSubstr("It went on after that"));
}

TEST_F(Watching, InspectAsksTheWatcherWhereItMayNotTrace) {
  make_fifo("ready");
  Running watch = start({"watch", "--", "sh", "-c", "echo >ready; read line <ready"});
  std::ignore = lines_of("ready");
  const auto inspect = [&](pid_t pid) {
    return execute({victim_path(), "without-ptrace",
                    shell_join(Strings{program_path(), "inspect", "--json", "-", std::to_string(pid)})});
  };
  const auto process = inspect(watch.pid()).json()["trial"]["processes"].at(0);
  EXPECT_EQ(process["command"][0], "sh");
  EXPECT_GT(process["threads"][0]["frames"].size(), 2);
  write("ready", "\n");
  EXPECT_EQ(watch.finish().code, 0);

  Running unwatched({"sleep", "1000"}, variables(), folder());
  EXPECT_THAT(inspect(unwatched.pid()).err, HasSubstr("ptrace"));
  kill(unwatched.pid(), SIGKILL);
  unwatched.finish();
}

TEST_F(Watching, TheReportClaimsNoRateAndAStoreThatFailsLosesNothing) {
  write("file", "");
  set_variable("TMPDIR", folder());
  const Reply reply = crashrate({"watch", "--store", "file/store", "--", victim_path(), "segv"});
  EXPECT_EQ(reply.code, 139);
  const std::string store = os::glob(folder(), "crashrate-store-*").at(0);
  const std::string issue = crashrate({"report", "--store", store}).out;
  EXPECT_THAT(issue,
              testing::AllOf(HasSubstr("(seen once)"), Not(HasSubstr("1 of 1")), Not(HasSubstr("interval"))));
  EXPECT_EQ(crashrate({"report", "--store", store, "-o", "b.zip"}).code, 2);
  EXPECT_EQ(crashrate({"resume", "--store", store, "--more", "3"}).code, 2);
}

}  // namespace
}  // namespace crashrate
