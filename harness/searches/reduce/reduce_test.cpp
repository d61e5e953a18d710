#include "searches/reduce/reduce.h"

#include <csignal>
#include <set>

#include "model/notebook.h"
#include "os/files.h"
#include "os/variables.h"
#include "testing/model_world.h"

namespace crashrate {
namespace {

TEST_F(ModelWorld, ReduceFindsAnOrderedPairBehindAnIntermittentFault) {
  Reduce search;
  search.plan.cases = cases_named({"all"}, 2);
  search.plan.cases[0].work.imports = {"a", "b", "c", "d", "e"};
  const auto run = carry_out(search, [](const std::string& imports, auto number) {
    return crash_if(contains(imports, "d") && imports.find('b') < imports.find('d') && number % 3 == 0);
  });
  EXPECT_THAT(search.answer.minimal, ElementsAre("b", "d"));
  EXPECT_THAT(search.answer.clean_order, ElementsAre("d", "b"));
  EXPECT_EQ(run.arms.at(search.subject(run)).spec.variant, "b,d (fresh trials)");
  // A harness that was killed has stored no answer, and its empty list is not the minimal one.
  auto killed = run;
  killed.arms.push_back({.spec = {.variant = "(none)"}});
  EXPECT_EQ(verdict_of(killed.arms.at(Reduce().subject(killed))), Verdict::faults);
}

/// Its crash is a model: `second` reads a null pointer if `first` is already imported.
class ReduceCli : public Sandbox {
 protected:
  ReduceCli() {
    for (const char* name : {"first.py", "other.py", "target.py"}) write(name, "");
    write("second.py", "import ctypes, sys\nif 'first' in sys.modules: ctypes.string_at(0)");
  }

  [[nodiscard]] Reply reduce(const Strings& arguments) const {
    return crashrate(concat({{"reduce", "--json", "-"}, arguments}));
  }
};

TEST_F(ReduceCli, FindsAnOrderedPairAndWritesAScriptThatFaults) {
  write("target.py",
        "\xEF\xBB\xBF"
        "from __future__ import annotations\r\nprint('hello')\r\n");
  const auto answer =
      reduce({"--imports", "json,first,other,second", "target.py", "-o", "tmp/small.py"}).json();
  EXPECT_EQ(answer["minimal"].get<Strings>(), (Strings{"first", "second"}));
  EXPECT_EQ(answer["order_matters"], true);
  const int trials = answer["verified"]["trials"];
  EXPECT_GE(trials, 10);
  EXPECT_THAT(crashrate({"report"}).words(), HasSubstr(fmt::format("{0} of {0}", trials)));
  EXPECT_EQ(execute({"python3", "tmp/small.py"}).code, 139);
}

TEST_F(ReduceCli, AnotherCrashOrAFailedImportIsNeverTakenForTheFaultOrForClean) {
  write("second.py",
        "import ctypes, os, sys\nsys.modules['other']\nctypes.string_at(0) if 'first' in sys.modules else "
        "os.abort()");
  const auto answer = reduce({"--imports", "first,other,second", "target.py"}).json();
  EXPECT_EQ(answer["minimal"].size(), 3);
  EXPECT_EQ(answer["unproven"].get<Strings>(), (Strings{"first", "other"}));
}

TEST_F(ReduceCli, WithNoFaultOrAMissingModuleThereIsNoAnswer) {
  const Reply clean = reduce({"--imports", "second,first", "target.py", "-n", "4"});
  EXPECT_EQ(clean.code, 3);
  EXPECT_TRUE(clean.json()["minimal"].is_null());
  EXPECT_THAT(reduce({"--imports", "first,gone", "target.py"}).json()["reason"],
              HasSubstr("cannot find gone"));
}

TEST_F(ReduceCli, ARareFaultTakesMorePassesToRuleOut) {
  const auto answer = reduce({"--preload", victim_path("libannounce.so"), victim_path("libfragile1.so"), "--",
                              "sh", "-c", "case {trial}:$LD_PRELOAD in *5:*fragile*) exit 139; esac"})
                          .json();
  EXPECT_EQ(answer["minimal"].get<Strings>(), Strings{victim_path("libfragile1.so")});
  EXPECT_EQ(answer["order_matters"], false);
  EXPECT_GT(answer["passes"], 44);
}

TEST_F(ReduceCli, AScriptWithImportsKeepsItsSettingsAndModules) {
  write("target.py",
        "from __future__ import \\\n  annotations\nimport os, sys, other\nif sys.argv[1:] == ['--k=v'] and "
        "os.environ['A'] == '1': import second");
  const Reply reply = reduce(
      {"--imports", "json,first", "target.py", "--param", "k=v", "--env", "A=1", "-o", "tmp/small.py"});
  EXPECT_THAT(reply.words(), HasSubstr("`reduce --lines` does that"));
  EXPECT_EQ(execute({"python3", "tmp/small.py"}).code, 139);
}

TEST_F(ReduceCli, ItemsAreLinesAndStayText) {
  write("my list.txt",
        "\xEF\xBB\xBF"
        "a b\r\nc\r\n\r\n{seed}\r\n$(d)\r\ne");
  const auto answer = reduce({"--items", "my list.txt", "-j", "2", "--", "sh", "-c",
                              "case \"$*\" in 'a b'*{{seed}}*) exit 139; esac", "sh", "{items}"})
                          .json();
  EXPECT_EQ(answer["minimal"].get<Strings>(), (Strings{"a b", "{seed}"}));
  EXPECT_EQ(answer["verified"]["faults"]["count"], answer["verified"]["trials"]);
  EXPECT_THAT(reduce({"--items", "my list.txt", "--", "true"}).err, HasSubstr("put {items} in the command"));
}

TEST_F(ReduceCli, ASearchThatRanOutOfTimeIsResumedToAnotherResult) {
  write("x.py", "import os, time\ntime.sleep(0.2)\nprint(1)\nos.abort()\n");
  EXPECT_EQ(reduce({"--lines", "x.py", "--time-budget", "2s"}).code, 3);
  const Reply resumed = crashrate({"resume", "--time-budget", "10m", "--json", "-"});
  ASSERT_EQ(resumed.code, 0) << resumed.words();
  EXPECT_EQ(resumed.json()["script_text"], "import os\nos.abort()\n");
}

TEST_F(ReduceCli, ACommandThatOnlyRunsAScriptIsThatScript) {
  write("x.py", "import os, sys\nprint(1)\nif sys.argv[1] == 'go':\n    os.abort()\n");
  const auto answer = reduce({"--lines", "--", "python3", "x.py", "go"}).json();
  EXPECT_EQ(answer["verdict"], "reduced");
  EXPECT_THAT(answer["script_text"], Not(HasSubstr("print")));
}

TEST_F(ReduceCli, StatementsGoAtEveryDepthAndWhatStaysKeepsItsSpelling) {
  write("lib/__init__.py", "from .memory import peek\n");
  write("lib/memory.py",
        "import ctypes\ndef peek(at, unused=1):\n    return ctypes.string_at( at )\nif __name__ == "
        "'__main__':\n    print(1)\n");
  write("precious.txt", "mine");
  const std::string script =
      "\xEF\xBB\xBF"
      "from __future__ import (annotations,\r\n  division)\r\nimport os, sys, json\r\nimport lib\r\n"
      "# why\r\ndef main():\r\n  text = open('precious.txt').read(); print('''\xC3\xA9\r\n  ''')\r\n  "
      "try:\r\n    for n in range(2):\r\n"
      "      if len(sys.argv) > 1:\r\n        lib.peek(0x0, unused=2)\r\n      else:\r\n        "
      "print(json.dumps(n))\r\n"
      "  finally:\r\n    os.remove('precious.txt')\r\n  os.abort()\r\nif __name__ == '__main__':\r\n  main()";
  write("target.py", script);
  const auto answer =
      reduce({"--lines", "target.py", "--yes", "-o", "tmp/small.py", "-j", "2", "--", "x"}).json();
  EXPECT_EQ(answer["script_text"], "import ctypes\nctypes.string_at( 0x0 )\n");
  EXPECT_EQ(answer["script_text"], os::read_file(folder() / "tmp/small.py"));
  EXPECT_EQ(answer["verified"]["faults"]["count"], answer["verified"]["trials"]);
  EXPECT_EQ(os::read_file(folder() / "target.py"), script);
  EXPECT_EQ(os::read_file(folder() / "precious.txt"), "mine");
}

TEST_F(ReduceCli, APointerToMemoryThatIsGoneDoesNotBecomeANullOne) {
  write("target.py", "import ctypes\nat = 0\nat += 1 << 40\nctypes.string_at(at)\n");
  const Reply reply = reduce({"--lines", "target.py", "--yes", "-j", "2"});
  EXPECT_THAT(reply.json()["script_text"], HasSubstr("1 << 40"));
  EXPECT_THAT(reply.words(), HasSubstr("check that the call still gets what it needs"));
}

TEST_F(ReduceCli, AScriptInLatin1FindsItsModulesAndTheFilesThatItChecksFor) {
  write("src/app.py", R"(import os
open(__file__ + '.log', 'a').write('imported\n')
int(open('cache').read()) if os.path.exists('cache') else open('cache', 'w').write('1')
)");
  write("wanted.txt", "");
  write("target.py",
        "# coding: latin-1\nimport app, ctypes, os\nif os.path.exists('wanted.txt') and len('\xE9') == 1:\n  "
        "ctypes.string_at(0)\n");
  set_variable("PYTHONPATH", folder() / "src");
  EXPECT_EQ(reduce({"--lines", "target.py", "--yes"}).json()["left"], 2);
  EXPECT_FALSE(fs::exists(folder() / "src/app.py.log"));
}

TEST_F(ReduceCli, AKilledSearchLeavesTheBestSoFarAndResumeGoesOn) {
  write("target.py", "import ctypes\nprint(1)\nprint(2)\nprint(3)\nctypes.string_at(0)\nprint(4)\n");
  Running running = start({"reduce", "--lines", "target.py", "--yes", "-o", "small.py"});
  wait_until([&] { return os::is_file(folder() / "small.py"); });
  kill(running.pid(), SIGKILL);
  running.finish();
  EXPECT_EQ(execute({"python3", "small.py"}).code, 139);
  EXPECT_EQ(crashrate({"resume", "--json", "-"}).json()["left"], 2);
}

/// Its crashes are models too.
class ReduceTests : public ReduceCli {
 protected:
  void SetUp() override {
    if (!os::find_program("pytest", variables())) GTEST_SKIP() << "pytest is not installed";
    set_variable("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
    write("suite/test_a.py",
          "import os, pytest\n@pytest.mark.parametrize('n', ['a b', 'c::d', 'e{tmp}'])\n"
          "def test_set(n): os.environ['SET_' + n[0]] = '1'\ndef test_fails(): assert 0\n");
    write("suite/test_z.py", "import os\nos.environ['COLLECTED'] = '1'\ndef test_z(): pass\n");
  }
};

TEST_F(ReduceTests, FindsSeveralCulpritsAndOneThatActsWhenItIsCollected) {
  write("suite/test_m.py",
        "import ctypes, os\ndef test_dies():\n  if {'SET_a', 'SET_e', 'COLLECTED'} <= set(os.environ): "
        "ctypes.string_at(0)\n");
  write("pytest.ini", "[pytest]\naddopts = -q suite\n");
  write("args.txt", "suite\n");
  set_variable("PYTEST_ADDOPTS", "suite");
  const Reply reply = reduce({"--tests", "-j", "2", "--", "pytest", "@args.txt"});
  EXPECT_THAT(reply.json()["command"].get<Strings>(),
              testing::AllOf(testing::Contains("PYTEST_ADDOPTS="),
                             Not(testing::Contains(testing::AnyOf("suite", "@args.txt")))));
  EXPECT_EQ(reply.json()["minimal"].get<Strings>(),
            (Strings{"suite/test_z.py", "suite/test_a.py::test_set[a b]", "suite/test_a.py::test_set[e{tmp}]",
                     "suite/test_m.py::test_dies"}));
  EXPECT_THAT(reply.words(),
              HasSubstr("It dies in suite/test_m.py::test_dies. To blame: collecting suite/test_z.py"));
  const auto command = reply.json()["command"].get<Strings>();
  EXPECT_EQ(execute(command).code, 139);
  EXPECT_THAT(execute(concat({command, {"--collect-only"}})).out, Not(HasSubstr("test_fails")));
}

TEST_F(ReduceTests, FindsACrashAtExitInAWorkerOfXdist) {
  write("suite/test_m.py", "import atexit, ctypes\ndef test_later(): atexit.register(ctypes.string_at, 0)\n");
  const Reply reply =
      reduce({"--tests", "-j", "2", "--", "pytest", "-p", "xdist.plugin", "-n", "2", "suite"});
  EXPECT_EQ(reply.json()["minimal"].get<Strings>(), Strings{"suite/test_m.py::test_later"}) << reply.err;
  EXPECT_THAT(reply.words(), HasSubstr("It dies at exit"));
}

TEST_F(ReduceCli, AnArgumentThatAConstructorIgnoresGoesWithAllThatMadeIt) {
  write("target.py",
        "import ctypes, json\nclass A:\n  def __init__(self, size):\n    ctypes.string_at(0)\nsize = "
        "json.loads('1')\nA(size)\n");
  EXPECT_THAT(reduce({"--lines", "target.py", "--yes", "-j", "2"}).json()["script_text"],
              testing::AllOf(HasSubstr("A()"), Not(HasSubstr("json"))));
}

TEST_F(ReduceCli, ANameThatOnlyStandsForAPartOfAnotherGivesWayToIt) {
  write("target.py", "import ctypes, sys\npeek = ctypes.string_at\nat = sys.argv[1]\npeek(int(at))\n");
  EXPECT_EQ(reduce({"--lines", "target.py", "--yes", "-j", "2", "--", "0"}).json()["script_text"],
            "import ctypes\nctypes.string_at(0)\n");
}

TEST_F(ReduceCli, ReadsDataAboveItsFolderAndNeverWritesOverWhatTheScriptUses) {
  write("data/at.txt", "0");
  write("code/util.py", "import ctypes\n");
  write("code/x.py", "import util\nprint(1)\nutil.ctypes.string_at(int(open('../data/at.txt').read()))\n");
  const auto in_code = [&](const Strings& words) {
    return execute(concat({{"env", "-C", "code", program_path()}, words}));
  };
  EXPECT_EQ(in_code({"reduce", "--lines", "x.py"}).code, 0);
  EXPECT_THAT(in_code({"reduce", "--lines", "x.py", "-o", "util.py"}).err, HasSubstr("would overwrite"));
  EXPECT_EQ(os::read_file(folder() / "code/util.py"), "import ctypes\n");
  in_code({"run", "-n", "1", "x.py"});
  EXPECT_EQ(in_code({"report", "-o", "b.zip", "--verify"}).code, 0);
  write("code/minimal.py", "mine");
  EXPECT_THAT(in_code({"triage", "x.py", "--yes", "-o", "."}).err, HasSubstr("would overwrite"));
}

TEST_F(ReduceTests, ANotebookThatCannotBecomeAScriptIsNotWrittenOver) {
  const std::string notebook = notebook_of({"print(1)", "%time import ctypes", "ctypes.string_at(0)"});
  write("x.ipynb", notebook);
  if (!use_jupyter()) GTEST_SKIP() << "no Python here has ipykernel";
  Running running = start({"reduce", "--lines", "x.ipynb", "--yes", "-o", "x.py", "-j", "2"});
  wait_until([&] { return !os::glob(folder(), ".crashrate/*/*/minimal.ipynb").empty(); });
  kill(running.pid(), SIGTERM);
  running.finish();
  EXPECT_EQ(os::read_file(folder() / "x.ipynb"), notebook);
}

}  // namespace
}  // namespace crashrate
