#include <sys/resource.h>

#include "inspect/tracers.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// An overflow of the usual 8 MiB has so many frames that reading them under ASan takes seconds.
void use_small_stacks() {
  rlimit stack{};
  getrlimit(RLIMIT_STACK, &stack);
  stack.rlim_cur = 1 << 20;
  setrlimit(RLIMIT_STACK, &stack);
}

class Tracing : public Sandbox {
 protected:
  [[nodiscard]] Reply run_victim(const Strings& modes, Strings flags = {"-n", "1"}) const {
    flags.insert(flags.end(), {"--", victim_path()});
    flags.insert(flags.end(), modes.begin(), modes.end());
    return run(flags);
  }

  [[nodiscard]] nlohmann::json signature_of(const Strings& modes, const Strings& flags = {"-n", "1"}) const {
    const auto signatures = run_victim(modes, flags).result().at("signatures");
    EXPECT_EQ(signatures.size(), 1);
    return signatures.at(0);
  }

  [[nodiscard]] nlohmann::json first_trial() const {
    return crashrate({"show", "--trial", "1", "--json", "-"}).json().at("trial");
  }

  static std::string functions_in(const nlohmann::json& frames) {
    Strings names;
    for (const auto& frame : frames) names.push_back(frame["function"].is_null() ? "?" : frame["function"]);
    return join(names, " < ");
  }
};

TEST_F(Tracing, GivesTheFaultingFrameWithItsAddressLineAndBuildId) {
  const auto crash = signature_of({"segv"}, {"-n", "3"});
  EXPECT_EQ(crash["count"], 3);
  EXPECT_EQ(crash["address"], "0x0");
  EXPECT_EQ(crash["phase"], "run");
  const auto top = crash["frames"][0];
  EXPECT_EQ(top["module"], "victim");
  EXPECT_EQ(top["function"], "victim::write_to_null()");
  EXPECT_THAT(execute({"addr2line", "-e", victim_path(), top["offset"]}).out,
              HasSubstr(top["source"].get<std::string>()));
  EXPECT_THAT(execute({"readelf", "-n", victim_path()}).out, HasSubstr(top["build_id"].get<std::string>()));
}

TEST_F(Tracing, GivesEveryOtherThreadToo) {
  EXPECT_THAT(functions_in(signature_of({"sleepers", "5", "in-thread"})["frames"]),
              HasSubstr("write_to_null"));
  const auto threads = first_trial()["processes"][0]["threads"];
  ASSERT_EQ(threads.size(), 3);
  EXPECT_THAT(functions_in(threads[1]["frames"]), HasSubstr("< main <"));
  EXPECT_THAT(functions_in(threads[2]["frames"]), HasSubstr("sleep_for_ever"));
  EXPECT_EQ(threads[2]["ids"].size(), 5);
}

TEST_F(Tracing, UnwindsAStrippedLibraryWithoutInventingNames) {
  const auto frames =
      signature_of({"load", victim_path("libfragile_stripped.so"), "call", "fragile_crash"})["frames"];
  EXPECT_THAT(functions_in(frames), testing::StartsWith("? < fragile_crash < victim::"));
}

TEST_F(Tracing, ASignatureSurvivesANewRelease) {
  const auto first = signature_of({"load", victim_path("libfragile1.so"), "call", "fragile_crash"});
  const auto second = signature_of({"load", victim_path("libfragile2.so"), "call", "fragile_crash"});
  EXPECT_NE(first["frames"][0]["offset"], second["frames"][0]["offset"]);
  EXPECT_EQ(first["id"], second["id"]);
}

TEST_F(Tracing, AStackOverflowHasOneSignature) {
  use_small_stacks();
  const auto crash = signature_of({"overflow"}, {"-n", "4"});
  EXPECT_EQ(crash["stack_overflow"], true);
  EXPECT_THAT(functions_in(crash["frames"]), testing::ContainsRegex("frames left out.* < main <"));
  EXPECT_EQ(signature_of({"handler", "raise", "overflow"})["id"], crash["id"]);
}

TEST_F(Tracing, ACallThroughANullPointerShowsItsCaller) {
  EXPECT_THAT(functions_in(signature_of({"call-null"})["frames"]),
              testing::MatchesRegex("\\? < victim::.* < main < .*"));
}

TEST_F(Tracing, KeepsTheFirstFaultHoweverAHandlerPassesItOn) {
  const auto plain = signature_of({"segv"});
  for (const char* style : {"raise", "raise-later", "kill", "return", "abort", "exit-139", "exit-1"}) {
    const auto crash = signature_of({"sleepers", "2", "handler", style, "segv"});
    EXPECT_EQ(crash["id"], plain["id"]) << style;
    EXPECT_EQ(crash["address"], "0x0") << style;
  }
  EXPECT_EQ(signature_of({"handler", "abort", "segv"})["final_signal"], "SIGABRT");
}

TEST_F(Tracing, AFaultThatWasSurvivedIsNotBlamed) {
  EXPECT_EQ(run_victim({"survive"}).code, 0);
  EXPECT_EQ(signature_of({"survive", "segv"})["id"], signature_of({"segv"})["id"]);
  EXPECT_EQ(signature_of({"survive", "throw"})["signal"], "SIGABRT");
}

TEST_F(Tracing, TellsThePhase) {
  EXPECT_EQ(signature_of({"segv-at-exit"})["phase"], "exit");
  const Strings faulty_load{"-n", "1", "--env", "FRAGILE_LOAD=1"};
  EXPECT_EQ(signature_of({"load", victim_path("libfragile1.so")}, faulty_load)["phase"], "load");
  Strings at_start = faulty_load;
  at_start.insert(at_start.end(), {"--preload", victim_path("libfragile1.so")});
  EXPECT_EQ(signature_of({}, at_start)["phase"], "load");
}

TEST_F(Tracing, AFaultCountsThoughAnotherThreadsExitWins) {
  const auto crash = signature_of({"lose-to-exit"}, {"-n", "5"});
  EXPECT_EQ(crash["count"], 5);
  EXPECT_EQ(crash["observed"], "tracer");
  EXPECT_EQ(crash["exit_code"], 0);
  EXPECT_EQ(crash["phase"], "exit");
  EXPECT_THAT(functions_in(crash["frames"]), testing::StartsWith("victim::fault_when_told"));
}

TEST_F(Tracing, AHangGetsTheStacksOfTheProcessThatIsStuck) {
  const auto hang =
      run({"-n", "1", "--timeout", "2s", "--", "sh", "-c", "\"$0\" sleepers 2 hang; true", victim_path()})
          .result()["signatures"][0];
  EXPECT_EQ(hang["outcome"], "hung");
  EXPECT_THAT(functions_in(hang["frames"]), HasSubstr("sleep_for_ever"));
  const auto processes = first_trial()["processes"];
  EXPECT_EQ(processes.size(), 2);
  EXPECT_EQ(processes[0]["threads"][1]["ids"].size(), 2);
}

TEST_F(Tracing, ATrialThatSpinsOrStopsItselfIsHung) {
  for (const char* mode : {"spin", "stop"}) {
    const auto hang = signature_of({mode}, {"-n", "1", "--timeout", "1s"});
    EXPECT_EQ(hang["outcome"], "hung") << mode;
    EXPECT_THAT(functions_in(hang["frames"]), HasSubstr("< main <")) << mode;
  }
}

TEST_F(Tracing, ACrashInADescendantCountsWithItsCommandAndRank) {
  const Strings script{"--", "sh", "-c", "RANK=3 \"$0\" segv; exit 0", victim_path()};
  const auto crash = run(script).result()["signatures"][0];
  EXPECT_EQ(crash["count"], 30);
  EXPECT_EQ(crash["observed"], "descendant");
  EXPECT_EQ(crash["process"]["rank"], 3);
  EXPECT_EQ(crash["process"]["command"].get<Strings>(), (Strings{victim_path(), "segv"}));
  EXPECT_EQ(run_victim({"fork", "segv"}).result()["exit_139"]["count"], 1);
  EXPECT_EQ(run_victim({"fork", "segv"}, {"--root-only"}).code, 0);
}

TEST_F(Tracing, AWorkersCrashComesBeforeItsParentsAbort) {
  const auto result =
      run({"-n", "1", "--", "sh", "-c", "\"$0\" segv; kill -ABRT $$", victim_path()}).result();
  EXPECT_EQ(result["signatures"][0]["frames"][0]["function"], "victim::write_to_null()");
}

TEST_F(Tracing, FindsAWorkersCrashUnderMultiprocessing) {
  write("workers.py", R"(import ctypes, multiprocessing, sys
def work():
    ctypes.string_at(0)
if sys.argv[1] == "--kind=pool":
    multiprocessing.get_context("fork").Pool(1).apply(work)
else:
    multiprocessing.get_context("fork").Process(target=work).start()
)");
  for (const char* kind : {"kind=process", "kind=pool"}) {
    const auto result = run({"workers.py", "-n", "1", "--timeout", "4s", "--param", kind}).result();
    EXPECT_EQ(result["exit_139"]["count"], 1) << kind;
    EXPECT_EQ(result["signatures"][0]["observed"], "descendant") << kind;
  }
}

TEST_F(Tracing, AddsPythonFrames) {
  write("x.py", "import ctypes\ndef culprit():\n    ctypes.string_at(0)\nculprit()");
  const auto python = run({"x.py", "-n", "1"}).result()["signatures"][0]["process"]["python"];
  EXPECT_THAT(python.dump(), testing::ContainsRegex("culprit \\([^)]*x.py:3\\)"));
}

TEST_F(Tracing, EachSignatureHasItsOwnRateAndCanBeMatched) {
  const auto result_with = [&](Strings flags) {
    flags.insert(flags.end(), {"-n", "4", "--", victim_path(), "every", "4", "segv-at-exit"});
    return run(flags).result();
  };
  const auto signatures = result_with({})["signatures"];
  ASSERT_EQ(signatures.size(), 2);
  EXPECT_EQ(signatures[0]["rate"], 0.75);
  EXPECT_EQ(signatures[1]["rate"], 0.25);
  EXPECT_EQ(
      result_with({"--match", "signature:" + signatures[1]["id"].get<std::string>()})["faults"]["count"], 1);
  EXPECT_EQ(result_with({"--match", "frame:main"})["faults"]["count"], 4);
  EXPECT_EQ(result_with({"--match", "frame:exit"})["faults"]["count"], 3);
}

TEST_F(Tracing, OffGivesTheBareRateAndSaysWhatIsMissing) {
  const Reply reply = run_victim({"segv"}, {"-n", "2", "--trace", "off"});
  EXPECT_EQ(reply.result()["exit_139"]["count"], 2);
  EXPECT_EQ(reply.result()["conditions"]["trace"], false);
  EXPECT_TRUE(reply.result()["signatures"][0]["phase"].is_null());
  EXPECT_THAT(reply.words(), HasSubstr("no stacks"));
  EXPECT_EQ(run_victim({"fork", "segv"}, {"--trace", "off"}).code, 0);
  EXPECT_EQ(run_victim({"segv"}, {"--trace", "off", "--match", "frame:main"}).code, 2);
}

TEST_F(Tracing, RatesStillWorkWherePtraceIsRefused) {
  set_variable("ASAN_OPTIONS", "detect_leaks=0");
  const Reply reply = execute(
      {victim_path(), "without-ptrace",
       shell_join(Strings{program_path(), "run", "--json", "-", "--", victim_path(), "every", "10"})});
  EXPECT_EQ(reply.result()["exit_139"]["count"], 3);
  EXPECT_EQ(reply.result()["conditions"]["trace"], false);
  EXPECT_THAT(reply.words(), HasSubstr("ptrace is refused"));
}

TEST_F(Tracing, ACommandThatIsItselfATracerStillWorks) {
  const std::string inner =
      shell_join(Strings{program_path(), "run", "-n", "1", "--store", "inner", "--", victim_path(), "segv"});
  const Reply direct = run({"-n", "1", "--", program_path(), "stats", "0", "1"});
  EXPECT_EQ(direct.result()["conditions"]["trace"], false);
  const Reply nested = run({"-n", "1", "--", "sh", "-c", inner + "; true"});
  EXPECT_THAT(nested.words(), HasSubstr("crashrate uses ptrace itself"));
  EXPECT_THAT(output_of_trial(), HasSubstr("write_to_null"));
}

TEST_F(Tracing, OnlyASanitizersOwnRuntimeIsTakenForATracer) {
  EXPECT_TRUE(preloads_tracer({{"LD_PRELOAD", "libx.so:/usr/lib/libasan.so.8"}}));
  EXPECT_FALSE(preloads_tracer({{"LD_PRELOAD", "/home/hasan/libasan/libx.so"}}));
}

TEST_F(Tracing, ShowFitsTheAnswerOnOneScreen) {
  use_small_stacks();
  run({"-n", "6", "--", "sh", "-c",
       "set segv bus fpe ill throw overflow; shift $(({trial} - 1)); exec \"$0\" $1", victim_path()});
  const std::string screen = crashrate({"show"}).out;
  EXPECT_LE(std::ranges::count(screen, '\n'), 24);
  EXPECT_THAT(screen, testing::AllOf(HasSubstr("victim::write_to_null (victim, victim.cpp:"),
                                     HasSubstr("3 more groups")));
  EXPECT_THAT(crashrate({"show", "--all"}).out, HasSubstr("stack overflow"));
}

}  // namespace
}  // namespace crashrate
