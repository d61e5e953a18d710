#include <boost/algorithm/string.hpp>
#include <csignal>

#include "os/files.h"
#include "testing/wheelhouse.h"

namespace crashrate {
namespace {

/// The crash is a model: releases 1 and 2 of a small library read a null pointer.
class Triaging : public Wheelhouse {
 protected:
  Triaging() {
    for (const std::string version : {"1", "2", "3", "4"}) {
      write("lib.c",
            version < "3" ? "int step(int* at) { return *at; }" : "int step(int* at) { return !at; }");
      execute({"cc", "-shared", "-fPIC", "lib.c", "-o", "libstep.so"});
      wheel("lib", version,
            {{"__init__.py", "import ctypes\nstep = ctypes.CDLL(__path__[0] + '/libstep.so').step"},
             {"libstep.so", os::read_file(folder() / "libstep.so")}});
    }
    write("r.txt", "lib==1");
    write("helper.py", "import lib\ndef work(n):\n    print(n)\n    return lib.step(None)\n");
    write("job.py", "import sys\nimport helper\nhelper.work(sys.argv[1])\n");
  }
};

/// The crash is a model.
using TriagingAScript = Sandbox;

TEST_F(TriagingAScript, DoesNotReduceAWildPointerToANullOne) {
  write("x.py", "import ctypes\naddress = 0\naddress = 1099511627776\nctypes.string_at(address)\n");
  const Reply reply = crashrate({"triage", "x.py", "--yes", "--no-install", "-j", "2", "--json", "-"});
  EXPECT_EQ(reply.json()["script_text"], "import ctypes\nctypes.string_at(1099511627776)\n") << reply.err;
}

TEST_F(TriagingAScript, SaysWhenTheMistakeIsTheUsersOwn) {
  write("x.py", "import ctypes\nprint(1)\nctypes.string_at(8)\n");
  const Reply reply = crashrate({"triage", "x.py", "--yes", "-j", "2", "-o", "out"});
  EXPECT_THAT(reply.words(), testing::AllOf(HasSubstr("The mistake is in your own code."),
                                            HasSubstr("nothing to report to a package")));
  EXPECT_THAT(os::read_file(folder() / "out/issue.md"),
              testing::ContainsRegex("Your own code, at minimal.py:[0-9]"));
}

TEST_F(TriagingAScript, FollowsAnExceptionButNotAMissingModule) {
  write("x.py", "import json\nprint(1)\ntext = '{'\njson.loads(text)\n");
  const Strings triage{"triage", "x.py", "--yes", "--no-install", "-j", "2", "--json", "-"};
  const Reply reply = crashrate(triage);
  EXPECT_EQ(reply.json()["verdict"], "reported") << reply.err;
  EXPECT_THAT(reply.json()["title"], testing::StartsWith("json.decoder.JSONDecodeError in"));
  EXPECT_EQ(reply.json()["script_text"], "import json\njson.loads('{')\n");
  EXPECT_THAT(crashrate({"show"}).words(), HasSubstr("which is taken as the fault"));
  EXPECT_EQ(run({"-n", "2", "--match", "exception:JSONDecodeError", "x.py"}).result()["faults"]["count"], 2);
  EXPECT_EQ(run({"-n", "2", "--match", "exception:DecodeError", "x.py"}).result()["faults"]["count"], 0);
  write("x.py", "import not_there\n");
  EXPECT_EQ(crashrate(triage).json()["verdict"], "inconclusive");
}

TEST_F(Triaging, EndsAtAVerifiedReportAndTheReleaseThatFixesIt) {
  // As in a venv that uv has made.
  execute({"python3", "-m", "venv", "--without-pip", ".venv"});
  set_variable("PATH", (folder() / ".venv/bin:").string() + variables().at("PATH"));
  set_variable("OMP_NUM_THREADS", "3");
  const Strings command{"triage", "job.py", "--environment", "r.txt", "-j", "2", "-o", "out", "--json", "-"};
  EXPECT_EQ(crashrate(concat({command, {"--", "7"}})).code, 2);
  const Reply reply = crashrate(concat({command, {"--yes", "--", "7"}}));
  ASSERT_EQ(reply.code, 0) << reply.err;
  EXPECT_EQ(reply.json()["verdict"], "reported");
  EXPECT_THAT(reply.err, Not(HasSubstr("needs a new environment"))) << "it asked a second time";
  EXPECT_EQ(reply.json()["fixed_in"], "3") << reply.err;
  EXPECT_EQ(reply.json()["script_text"], "import lib\nlib.step(None)\n");

  const std::string issue = os::read_file(folder() / "out/issue.md");
  Strings lines;
  boost::split(lines, issue, boost::is_any_of("\n"));
  lines.resize(40);
  EXPECT_THAT(join(lines, "\n"),
              testing::AllOf(testing::ContainsRegex("lib 1: SIGSEGV in step .[1-3][0-9] of [1-3][0-9] runs"),
                             testing::ContainsRegex("crashed with SIGSEGV while running in [1-3][0-9] of"),
                             HasSubstr("Already fixed in lib 3: upgrade"), HasSubstr("lib.step(None)"),
                             HasSubstr("called from minimal.py:2."), Not(HasSubstr("Valgrind")),
                             HasSubstr("pip install lib==1"),
                             HasSubstr("OMP_NUM_THREADS=3 python3 minimal.py"), Not(HasSubstr("seed"))));
  EXPECT_EQ(crashrate({"report"}).out, issue);
}

using TriageOfACommand = Sandbox;

TEST_F(TriageOfACommand, ThatIsHealthyEndsWithItsBoundAndOneThatFailsWithTheReason) {
  const Reply healthy = crashrate({"triage", "--yes", "--json", "-", "--", "true"});
  EXPECT_EQ(healthy.code, 0);
  EXPECT_EQ(healthy.json()["verdict"], "no-fault");
  EXPECT_THAT(healthy.json()["summary"],
              HasSubstr("No fault in 300 trials. The rate could still be as high as"));
  const Reply failing = crashrate({"triage", "--yes", "--", "sh", "-c", "echo no such module; exit 1"});
  EXPECT_EQ(failing.code, 3);
  EXPECT_THAT(failing.words(), HasSubstr("no such module"));
}

TEST_F(TriageOfACommand, ThatIsKilledRepeatsNoStageThatHasFinished) {
  write("job.py", "import ctypes\nprint(1)\nctypes.string_at(0)\n");
  Strings command{"triage", "--yes", "-o", "out", "--", "python3", "job.py"};
  const auto stages = [&] {
    const Reply shown = crashrate({"show", "--json", "-"});
    return shown.code == 0 ? shown.json()["stages"] : nlohmann::json();
  };
  for (const char* sign : {"out/issue.md", "out/minimal.py"}) {
    Running running = start(std::exchange(command, {"resume"}));
    wait_until([&] { return os::is_file(folder() / sign); });
    kill(running.pid(), SIGKILL);
    running.finish();
  }
  EXPECT_EQ(stages()[0]["status"], "done");
  const Reply resumed = crashrate({"resume", "--json", "-"});
  EXPECT_EQ(resumed.json()["verdict"], "reported") << resumed.err;
  EXPECT_EQ(resumed.result()["trials"], 10);
  EXPECT_THAT(resumed.err, Not(HasSubstr("measure done")));
}

TEST_F(TriageOfACommand, ThatTracingHidesIsProvokedAndNeverCalledHealthy) {
  const auto verdict = [&](const std::string& condition) {
    return crashrate(
               {"triage", "--yes", "--json", "-", "--time-budget", "30s", "--", "sh", "-c",
                "if grep -q 'TracerPid:.0' /proc/$$/status || " + condition + "; then kill -SEGV $$; fi"})
        .json()["verdict"];
  };
  EXPECT_EQ(verdict("[ -n \"$CRASHRATE_PROVOKE\" ]"), "reported");
  EXPECT_EQ(verdict("false"), "inconclusive");
}

TEST_F(TriageOfACommand, WhoseLastTrialIsCutShortSaysWhereThatStoodAndIsNotHealthy) {
  const Reply reply = crashrate({"triage", "--yes", "--json", "-", "--time-budget", "8s", "--", "sh", "-c",
                                 "[ {trial} != 3 ] || exec \"$0\" hang", victim_path()});
  EXPECT_EQ(reply.code, 3);
  EXPECT_THAT(reply.json()["summary"],
              testing::ContainsRegex("Trial 3 was cut short .* It stood at .*victim.cpp"));
  EXPECT_EQ(reply.result()["trials"], 2);
}

TEST_F(TriageOfACommand, ThatDependsOnItsSeedIsPinnedAndNeverProvoked) {
  const Reply reply = crashrate({"triage", "--yes", "--json", "-", "--seed", "0", "-o", "out", "--", "sh",
                                 "-c", "[ $(({seed} % 7)) != 0 ] || kill -SEGV $$"});
  EXPECT_EQ(reply.json()["verdict"], "reported") << reply.err;
  EXPECT_EQ(reply.json()["pinned"], (nlohmann::json{{"CRASHRATE_SEED", "7"}}));
  EXPECT_THAT(os::read_file(folder() / "out/issue.md"),
              testing::AllOf(HasSubstr("export CRASHRATE_SEED=7;"), HasSubstr("10 of 70 runs"),
                             Not(HasSubstr("provoker"))));
}

TEST_F(TriagingAScript, KeepsItsTrialsSettingsFromItsHelpersAndRunsWhereItsCaseSays) {
  write("data/size.txt", "0");
  write("cases/x.py", "import ctypes\nsize = int(open('data/size.txt').read())\nctypes.string_at(size)\n");
  write("cases/x.toml", "source = 'x.py'\ndirectory = '..'");
  const Reply reply = crashrate(
      {"triage", "x", "--env", "PYTHONHASHSEED={seed}", "--yes", "-j", "2", "-o", "out", "--json", "-"});
  EXPECT_EQ(reply.json()["script_text"], "import ctypes\nctypes.string_at(0)\n") << reply.err;
  EXPECT_THAT(reply.result()["conditions"]["packages"], Not(IsEmpty()));
  EXPECT_THAT(reply.json()["stages"][5]["summary"],
              HasSubstr("in an environment built from the bundle alone"));
}

}  // namespace
}  // namespace crashrate
