#include "os/variables.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// Each crash is a model: a read of a null pointer, once the project's own files have been found.
class Projects : public Sandbox {
 protected:
  Projects() {
    write("project/helper.py", "import ctypes\ndef step(n):\n    if n == 3: ctypes.string_at(0)\n");
  }

  Reply in_project(const Strings& arguments) const {
    return execute(concat({{"env", "-C", "project", program_path()}, arguments}));
  }

  /// Bundles the latest run, removes the project, and replays it. Returns the report's JSON.
  nlohmann::json bundle_and_replay(const Strings& flags = {}) const {
    const Reply report = in_project(concat({{"report", "-o", "../b.zip", "--verify", "--json", "-"}, flags}));
    EXPECT_EQ(report.code, 0) << report.err;
    fs::remove_all(folder() / "project");
    const Reply replay = crashrate({"replay", "b.zip", "--yes", "--json", "-"});
    EXPECT_EQ(replay.json()["reproduced"], true) << replay.err;
    return report.json();
  }
};

TEST_F(Projects, AScriptBringsItsHelperAndSettingsAndNothingElse) {
  write("project/train.py",
        "import json, os, sys, helper\nopen('out/log', 'w')\n"
        "for name in ['.env', 'big.bin']: os.path.exists(name) and "
        "open(name)\nhelper.step(json.load(open(sys.argv[2]))['n'])");
  write("project/conf/my c.json", R"({"n": 3, "password": "planted-word"})");
  write("project/out/old", "");
  write("project/notes.txt", "never read");
  write("project/.env", "A=1");
  write("project/big.bin", std::string(2 << 20, 'x'));
  EXPECT_EQ(in_project({"run", "-n", "2", "train.py", "--", "--config", "conf/my c.json"}).code, 1);
  const auto report = bundle_and_replay();
  EXPECT_THAT(report["files"].get<Strings>(),
              testing::UnorderedElementsAre("train.py", "helper.py", "conf/my c.json"));
  EXPECT_THAT(report["left_out"].dump(), testing::AllOf(HasSubstr(".env"), HasSubstr("big.bin")));
  EXPECT_THAT(execute({"python3", "-c",
                       "import zipfile; print(zipfile.ZipFile('b.zip').read('sources/conf/my c.json'))"})
                  .out,
              testing::AllOf(HasSubstr("password"), Not(HasSubstr("planted"))));
}

TEST_F(Projects, AModuleOfAPackageReplaysAlsoFromItsBytecode) {
  write("project/pkg/__init__.py", "");
  write("project/pkg/job.py", "import helper\nhelper.step(3)");
  execute({"python3", "-m", "compileall", "project"});
  in_project({"run", "-n", "2", "--", "python3", "-m", "pkg.job"});
  EXPECT_THAT(bundle_and_replay()["files"].get<Strings>(),
              testing::UnorderedElementsAre("pkg/__init__.py", "pkg/job.py", "helper.py"));
}

TEST_F(Projects, AFilterReadsItsInputFromTheStartInEveryTrial) {
  write("project/filter.py", "import sys, helper\nfor line in sys.stdin: helper.step(int(line))");
  write("project/in.txt", "1\n2\n3\n");
  EXPECT_EQ(in_project({"run", "-n", "3", "filter.py", "--stdin", "in.txt", "--json", "-"})
                .result()["faults"]["count"],
            3);
  bundle_and_replay();
}

TEST_F(Projects, ANotebookRunsInAKernelAndNamesItsCell) {
  if (!use_jupyter()) GTEST_SKIP() << "no Python here has ipykernel";
  const auto notebook = [&](const std::string& last) {
    write("project/n.ipynb",
          "\xEF\xBB\xBF"
          R"({"nbformat": 4, "nbformat_minor": 2, "metadata": {}, "cells": [
      {"cell_type": "markdown", "source": "text"}, {"cell_type": "code", "source": ["%env A=1\n", "import helper"]},
      {"cell_type": "code", "source": ")" +
              last + "\"}]}");
    return in_project({"run", "-n", "1", "n.ipynb", "--json", "-"}).result();
  };
  EXPECT_EQ(notebook("helper.step(1)")["outcomes"]["passed"], 1);
  EXPECT_EQ(notebook("1 / 0")["outcomes"]["failed"], 1);
  EXPECT_EQ(
      notebook("import ctypes; ctypes.string_at(helper.step(1) or 0)")["signatures"][0]["location"]["cell"],
      2);
  bundle_and_replay();
}

TEST_F(Projects, AReplayThatCannotRunStopsAtOnceAndVerifyingSaysSo) {
  write("project/x.py", "import os, helper\nhelper.step(int(os.environ['CRASHRATE_TRIAL']))");
  in_project({"run", "-n", "10", "x.py"});
  const Reply report = in_project({"report", "-o", "../b.zip", "--exclude", "helper.py", "--verify"});
  EXPECT_EQ(report.code, 3);
  EXPECT_THAT(report.words(), HasSubstr("lacks helper.py"));
  EXPECT_EQ(crashrate({"replay", "b.zip", "--yes", "--json", "-"}).result()["trials"], 3);
  write("project/extra/a.txt", "");
  EXPECT_THAT(bundle_and_replay({"--include", "extra/*"})["files"].get<Strings>(),
              testing::Contains("extra/a.txt"));
}

TEST_F(Projects, DroppedInputAndRewrittenCodeAreWarnedOfAndBracesCanBeKept) {
  EXPECT_THAT(execute({"sh", "-c", "\"$0\" run -n 1 -- true < project/helper.py", program_path()}).err,
              HasSubstr("--stdin FILE"));
  EXPECT_THAT(run({"-n", "1", "--", "python3", "-c", "print(f'{seed}')"}).err, HasSubstr("write {{seed}}"));
  run({"-n", "1", "--seed", "4", "--", "python3", "-c", "seed = 'own'; print(f'{{seed}}', {seed})"});
  EXPECT_EQ(output_of_trial(), "own 5\n");
}

TEST_F(Projects, JsonNeverOverwritesTheStoreOrAnInput) {
  run({"-n", "1", "project/helper.py"});
  EXPECT_EQ(crashrate({"run", "--json", ".crashrate/store.db", "--", "true"}).code, 2);
  EXPECT_EQ(crashrate({"run", "--json", "project/helper.py", "project/helper.py"}).code, 2);
  EXPECT_EQ(crashrate({"show", "--json", "-"}).result()["outcomes"]["passed"], 1);
}

TEST_F(Projects, AFileThatIsNamedButNotWatchedIsNamedAsLeftOut) {
  write("inner/x.py", "import os; os.abort()");
  write("inner/.config/c.txt", "");
  write("outer.txt", "");
  execute({"env", "-C", "inner", program_path(), "run", "-n", "1", "x.py", "--", folder() / "outer.txt",
           ".config/c.txt"});
  EXPECT_THAT(
      crashrate({"report", "--store", "inner/.crashrate"}).words(),
      testing::AllOf(HasSubstr("outer.txt (it is outside"), HasSubstr("c.txt (it is in a hidden folder")));
}

}  // namespace
}  // namespace crashrate
