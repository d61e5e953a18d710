#include "testing/sandbox.h"

namespace crashrate {
namespace {

using RunCli = Sandbox;

TEST_F(RunCli, GivesTheFieldsThatProgramsRead) {
  const Reply reply = run({"--", victim_path(), "every", "10"});
  EXPECT_EQ(reply.code, 1);
  EXPECT_EQ(reply.json()["schema"], 1);
  EXPECT_EQ(reply.json()["complete"], true);
  const auto result = reply.result();
  EXPECT_EQ(result["case"], victim_path() + " every 10");
  EXPECT_EQ(result["variant"], "default");
  EXPECT_EQ(result["verdict"], "faults");
  EXPECT_EQ(result["interval"], "clopper-pearson");
  EXPECT_EQ(result["outcomes"],
            R"({"passed":27,"crashed":3,"gpu_fault":0,"failed":0,"hung":0,"killed":0})"_json);
  for (const auto& rate : {result["exit_139"], result["faults"], result["signatures"][0]}) {
    EXPECT_EQ(rate["rate"], 0.1);
    EXPECT_NEAR(rate["lower"], 0.0211171370297, 1e-12);
    EXPECT_NEAR(rate["upper"], 0.265288450474, 1e-12);
  }
}

TEST_F(RunCli, ACaseRunsInAFreshFolderWithPathsRelativeToItsFile) {
  write("cases/x.sh", "[ -z \"$(ls)\" ] && touch litter && echo \"$1\" && cat \"$2\"");
  write("cases/data/d.txt", "data");
  write("cases/mine.toml",
        "command = ['sh', 'x.sh', '{word}', '{case_dir}/data/d.txt']\ntrials = 2\n"
        "params.word = 'one'\n[variant.two]\nparams.word = 'two {trial}'");
  EXPECT_EQ(run({"mine"}).code, 0);
  EXPECT_EQ(output_of_trial(2), "one\ndata");
  run({"mine:two"});
  EXPECT_EQ(output_of_trial(2), "two 2\ndata");
  run({"cases/mine.toml:two", "--param", "word=three", "-n", "3"});
  EXPECT_EQ(output_of_trial(3), "three\ndata");
  EXPECT_EQ(run({"cases"}).json()["results"].size(), 1);
  EXPECT_EQ(run({"cases", "--all-variants"}).result(1)["variant"], "two");
}

TEST_F(RunCli, PlaceholdersWorkInVariablesAndAMisspeltOneIsRefused) {
  run({"-n", "2", "--seed", "10", "--env", "X={seed}", "--", "printenv", "X"});
  EXPECT_EQ(output_of_trial(2), "12\n");
  write("x.toml", "command = ['echo', '{wrokers}']\nparams.workers = 2");
  EXPECT_THAT(run({"x.toml"}).err, HasSubstr("did you mean \"workers\"?"));
}

TEST_F(RunCli, ACommandThatMostlyDoesNotRunIsInconclusive) {
  EXPECT_EQ(run({"-n", "5", "--", "sh", "-c", "[ {trial} = 1 ] || exit 77"}).code, 3);
}

TEST_F(RunCli, ALocalCaseHidesAShippedOne) {
  write("cases/conv1x1-backward.toml", "command = ['false']");
  EXPECT_EQ(run({"conv1x1-backward"}).result()["verdict"], "failed");
}

TEST_F(RunCli, AKnownCrashMayShowOrNotButNotChange) {
  write("known.toml",
        "command = ['sh', '-c', '{do}']\nexpect = 'faults'\nmatch = 'signal:segv'\ntrials = 3\n"
        "allow = ['text:harmless']");
  const auto reply_to = [&](const std::string& script) {
    return run({"known.toml", "--param", "do=" + script});
  };
  EXPECT_EQ(reply_to("exit 139").code, 0);
  EXPECT_EQ(reply_to("true").code, 0);
  EXPECT_THAT(reply_to("true").words(), HasSubstr("as high as 63.2%"));
  EXPECT_EQ(reply_to("exit 134").code, 1);
  EXPECT_EQ(reply_to("exit 1").code, 1);
  EXPECT_EQ(reply_to("[ {trial} = 1 ] && exit 139; echo harmless; exit 1").code, 0);
}

TEST_F(RunCli, MatchesOfOneKindAreAlternativesAndKindsMustAllHold) {
  const auto faults_with = [&](Strings flags) {
    flags.insert(flags.end(),
                 {"-n", "4", "--", "sh", "-c", "echo t{trial}; set 0 1 134 139 139; shift {trial}; exit $1"});
    return run(flags).result()["faults"]["count"];
  };
  EXPECT_EQ(faults_with({}), 3);
  EXPECT_EQ(faults_with({"--match", "outcome:failed"}), 1);
  EXPECT_EQ(faults_with({"--match", "text:t1", "--match", "text:t4"}), 2);
  EXPECT_EQ(faults_with({"--match", "text:t1", "--match", "text:t4", "--match", "signal:11"}), 1);
}

TEST_F(RunCli, UntilFaultGivesBoundsButNoRate) {
  const auto result = run({"--until-fault", "--", victim_path(), "every", "40"}).result();
  EXPECT_EQ(result["trials"], 40);
  EXPECT_TRUE(result["faults"]["rate"].is_null());
  EXPECT_GT(result["faults"]["lower"], 0);
}

TEST_F(RunCli, ABudgetThatComesFirstIsInconclusiveAndAFaultWinsOverThat) {
  write("slow.toml", "command = ['sleep', '600']\ntime_budget = '100ms'");
  write("bad.toml", "command = ['false']");
  const Reply reply = run({"--time-budget", "100ms", "--", "sleep", "600"});
  EXPECT_EQ(reply.code, 3);
  EXPECT_EQ(reply.json()["complete"], false);
  EXPECT_TRUE(reply.result()["faults"]["rate"].is_null());
  EXPECT_EQ(run({"slow.toml", "bad.toml"}).code, 1);
}

TEST_F(RunCli, BadUsageExitsTwoWithTheCauseAndRunsNothing) {
  for (auto [arguments, cause] : std::vector<std::pair<Strings, std::string>>{
           {{"-n", "0"}, "-n: \"0\" is not a whole number from 1"},
           {{"-j", "many"}, "-j: \"many\""},
           {{"--timeout", "soon"}, "not a duration"},
           {{"--confidence", "0.05"}, "must be above 50%, like 0.95"},
           {{"--confidence", "high"}, "like 0.95 or 95%"},
           {{"--env", "A"}, "not NAME=VALUE"},
           {{"--param", "a=1"}, "would change nothing"},
           {{"--environment", "gone"}, "there is no environment"},
           {{"--json", "gone/x.json"}, "cannot write"},
           {{"--match", "colour:red"}, "unknown kind of match"},
           {{"--frobnicate"}, "--frobnicate"},

       }) {
    arguments.insert(arguments.begin(), "run");
    arguments.insert(arguments.end(), {"--", "touch", "ran"});
    const Reply reply = crashrate(arguments);
    EXPECT_EQ(reply.code, 2) << cause;
    EXPECT_THAT(reply.err, HasSubstr(cause));
  }
  EXPECT_FALSE(fs::exists(folder() / "ran"));
  EXPECT_THAT(run({"conv1x1-backwards"}).err, HasSubstr("did you mean \"conv1x1-backward\"?"));
  EXPECT_THAT(run({"conv1x1-backward:cup"}).err, HasSubstr("did you mean \"cpu\"?"));
  EXPECT_THAT(run({"sh"}).err, HasSubstr("write: -- sh"));
}

TEST_F(RunCli, ExtensionsMayBeInCapitals) {
  write("a b/one.toml", "command = ['true']");
  write("a b/two.TOML", "source = 'Script.PY'");
  write("a b/Script.PY", "raise SystemExit(3)");
  write("Repro.CPP", "int main() { return 0; }");
  const Reply reply = run({"-n", "1", "a b", "a b/two.TOML", "Repro.CPP"});
  ASSERT_EQ(reply.json()["results"].size(), 4) << reply.err;
  EXPECT_EQ(reply.result(1)["case"], "two");
  EXPECT_EQ(reply.result(1)["outcomes"]["failed"], 1);
  EXPECT_EQ(reply.result(3)["outcomes"]["passed"], 1);
  EXPECT_THAT(run({write("odd.Cpp", "")}).err, HasSubstr("rename it to end in .cpp"));
  crashrate({"report", "-o", "page.HTML"});
  EXPECT_THAT(os::read_file(folder() / "page.HTML"), HasSubstr("</html>"));
}

TEST_F(RunCli, AChildCannotSteerTheTerminalOrBreakTheJson) {
  const Reply reply = run({"-n", "1", "--", "sh", "-c", R"(printf '\033[2J\377 boom'; exit 1)"});
  EXPECT_EQ(reply.result()["failures"][0]["message"], "\\x1b[2J\xef\xbf\xbd boom");
  EXPECT_THAT(reply.err + crashrate({"show", "--trial", "1"}).out, Not(HasSubstr("\x1b")));
}

TEST_F(RunCli, ATerminalGetsABarAndALogGetsPlainLines) {
  set_variable("TERM", "xterm");
  const Reply terminal = execute({"python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])", program_path(),
                                  "run", "-n", "2", "--", "true"});
  EXPECT_THAT(terminal.out, testing::ContainsRegex("\rtrue \\[[#-]+\\] ./2"));
  const Reply log = crashrate({"run", "-n", "2", "--", victim_path(), "segv"});
  EXPECT_THAT(log.err, HasSubstr("1/2  1 fault, 100%"));
  EXPECT_THAT(log.err, Not(HasSubstr("\r")));
}

TEST_F(RunCli, FastStartIsARecordedConditionThatYieldsToTheUsersOwnVariables) {
  const Strings command{"-n", "1",  "--env", "OMP_NUM_THREADS=3",
                        "--", "sh", "-c",    "echo $CUDA_DEVICE_MAX_CONNECTIONS $OMP_NUM_THREADS"};
  const auto plain = run(command).result()["conditions"];
  const Reply fast = run(concat({{"--fast-start"}, command}));
  EXPECT_EQ(output_of_trial(), "1 3\n");
  EXPECT_EQ(fast.result()["conditions"]["fast_start"], true);
  EXPECT_NE(fast.result()["conditions"]["id"], plain["id"]);
  EXPECT_THAT(fast.words(), HasSubstr("can move a rate"));
}

TEST_F(RunCli, ATrialFlagReachesEverySummaryReportAndReplay) {
  const Reply reply = run({"-n", "1", "--root-only", "--", "sh", "-c", "exit 139"});
  EXPECT_EQ(reply.result()["conditions"]["root_only"], true);
  EXPECT_THAT(reply.err, HasSubstr("traced, root only"));
  for (const Strings& command :
       {Strings{"show", "--conditions"}, {"history"}, {"report"}, {"report", "--format", "html"}})
    EXPECT_THAT(crashrate(command).out, HasSubstr("root only")) << command.back();
  crashrate({"report", "-o", "bundle.zip"});
  EXPECT_EQ(crashrate({"replay", "bundle.zip", "--yes", "--json", "-"}).result()["conditions"]["root_only"],
            true);
}

TEST_F(RunCli, TheProgramAloneIsEnough) {
  fs::copy_file(program_path(), folder() / "alone");
  set_variable("CRASHRATE_CACHE", folder() / "new cache");
  const auto cases = execute({"./alone", "list", "--json", "-"}).json()["cases"];
  const auto conv =
      std::ranges::find_if(cases, [](const auto& one) { return one["name"] == "conv1x1-backward"; });
  ASSERT_NE(conv, cases.end());
  EXPECT_THAT((*conv)["variants"].get<Strings>(), testing::IsSupersetOf({"kernel-3", "cpu", "cudnn-direct"}));
  for (const auto& line : split(execute({"ldd", "./alone"}).out, "\n")) {
    EXPECT_THAT(line,
                testing::ContainsRegex("vdso|libc\\.|libm\\.|libdl\\.|libpthread\\.|librt\\.|ld-linux"));
  }
}

TEST_F(RunCli, ShowAndStatsAgreeWithRun) {
  const auto result = run({"--confidence", "99%", "--", victim_path(), "every", "10"}).result();
  const auto stats = crashrate({"stats", "3", "30", "--confidence", "0.99", "--json", "-"}).json();
  EXPECT_EQ(stats["upper"], result["faults"]["upper"]);
  EXPECT_EQ(crashrate({"show", "--json", "-"}).result(), result);
  EXPECT_EQ(crashrate({"show", "--confidence", "0.9", "--json", "-"}).result()["confidence"], 0.9);
  EXPECT_THAT(crashrate({"show", "--trials"}).words(), HasSubstr("20 crashed SIGSEGV"));
  EXPECT_EQ(crashrate({"show", "--trial", "31"}).code, 2);
  EXPECT_EQ(crashrate({"stats", "31", "30"}).code, 2);
  EXPECT_EQ(crashrate({"show", "--store", "nowhere"}).code, 2);
}

using Confidence = Sandbox;

TEST_F(Confidence, InPercentWithoutItsSignGetsTheRightAdvice) {
  const Reply reply = run({"--confidence", "95", "--", "true"});
  EXPECT_EQ(reply.code, 2);
  EXPECT_THAT(reply.words(), HasSubstr("write 95% or 0.95"));
}

}  // namespace
}  // namespace crashrate
