#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Nights : public Sandbox {
 protected:
  [[nodiscard]] nlohmann::json series(const std::string& store = ".crashrate") const {
    return crashrate({"history", "--json", "-", "--store", store}).json().at("series");
  }
};

TEST_F(Nights, AChangeIsLaidToTheLibrariesThatDifferAcrossIt) {
  write("x.toml",
        "command = ['sh', '-c', 'exec \"$0\" $MODES', '" + victim_path() + "']\nenv.NOTE = '<b>'\n");
  for (int night = 0; night < 3; ++night) run({"x.toml", "-n", "20"});
  run({"x.toml", "-n", "2", "-j", "2"});
  set_variable("MODES", "load libz.so.1 every 2");
  const std::string first_bad = run({"x.toml", "-n", "20"}).json()["run"];

  const auto all = series();
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(all[0]["runs"].size(), 4);
  ASSERT_EQ(all[0]["changes"].size(), 1);
  EXPECT_EQ(all[0]["changes"][0]["run"], first_bad);
  EXPECT_EQ(all[0]["changes"][0]["differences"][0]["name"], "libz");

  const Reply reply = crashrate({"history", "x", "-o", "page.html", "--summary", "summary.md"});
  EXPECT_EQ(reply.code, 0);
  EXPECT_THAT(reply.words(), HasSubstr("rose from 0 of 60 (0%) to 10 of 20 (50.0%)"));
  EXPECT_THAT(os::read_file(folder() / "summary.md"), HasSubstr("libz"));
  EXPECT_THAT(os::read_file(folder() / "page.html"),
              testing::AllOf(HasSubstr("<line "), Not(HasSubstr("<b>"))));
  EXPECT_EQ(crashrate({"history", "y"}).code, 2);
}

TEST_F(Nights, RunsInWhichNothingWorkedAreNoChangeOfRate) {
  for (const char* code : {"139", "139", "1", "1"}) {
    set_variable("CODE", code);
    run({"-n", "15", "--", "sh", "-c", "exit $CODE"});
  }
  EXPECT_THAT(series()[0]["changes"], IsEmpty());
  EXPECT_EQ(series()[0]["runs"][3]["set_aside"], 15);
}

TEST_F(Nights, MergeKeepsIdsAndFilesAndTakesNothingTwice) {
  const auto original = run({"--store", "a", "-n", "3", "--collect", "{tmp}/log", "--", "sh", "-c",
                             "echo out; echo kept > '{tmp}/log'; exit 139"})
                            .json();
  run({"--store", "b", "-n", "2", "--", "true"});
  EXPECT_EQ(crashrate({"merge", "b", "nowhere"}).code, 2);
  EXPECT_EQ(crashrate({"merge", "b", "a", "a/store.db", "--json", "-"}).json()["stores"][2]["present"], 1);
  EXPECT_EQ(crashrate({"merge", ".crashrate", "b"}).code, 0);
  fs::remove_all(folder() / "a");

  EXPECT_EQ(series().size(), 2);
  const auto shown = crashrate({"show", original["run"], "--trial", "2", "--json", "-"}).json();
  ASSERT_EQ(shown["trial"]["files"].size(), 1) << shown;
  EXPECT_EQ(shown["results"][0]["signatures"], original["results"][0]["signatures"]);
  EXPECT_EQ(shown["trial"]["output"], "out\n");
  EXPECT_EQ(os::read_file(shown["trial"]["files"][0].get<std::string>()), "kept\n");
}

TEST_F(Nights, MergeFindsTheFilesOfAStoreThatWasMovedInMidRun) {
  Running first =
      start({"run", "--store", "there", "-n", "2", "--collect", "{tmp}/log", "--", "sh", "-c",
             "[ {trial} = 1 -o -e go ] || { touch go; sleep 600; }; echo {trial} > '{tmp}/log'; exit 139"});
  wait_until([&] { return fs::exists(folder() / "go"); });
  kill(first.pid(), SIGTERM);
  first.finish();
  fs::rename(folder() / "there", folder() / "brought home");
  crashrate({"resume", "--store", "brought home"});
  EXPECT_EQ(crashrate({"merge", "brought home", "--store", "\"all\""}).code, 0);
  fs::remove_all(folder() / "brought home");
  for (const std::string trial : {"1", "2"}) {
    const auto shown = crashrate({"show", "--store", "\"all\"", "--trial", trial, "--json", "-"}).json();
    EXPECT_EQ(os::read_file(shown["trial"]["files"].at(0).get<std::string>()), trial + "\n");
  }
}

TEST_F(Nights, MergeCatchesUpWithARunThatWasResumed) {
  run({"--store", "a", "-n", "4", "--time-budget", "300ms", "--", "sh", "-c",
       "[ {trial} != 3 -o -e go ] || sleep 600"});
  crashrate({"merge", "a"});
  crashrate({"merge", "a", "--store", "b"});
  write("go", "");
  crashrate({"resume", "--store", "a"});
  EXPECT_EQ(crashrate({"merge", "a", "--json", "-"}).json()["stores"][0]["updated"], 1);
  EXPECT_EQ(crashrate({"show", "--json", "-"}).result()["trials"], 4);

  crashrate({"resume", "--store", "b"});
  EXPECT_EQ(crashrate({"merge", "b", "--json", "-"}).json()["stores"][0]["diverged"].size(), 1);
}

TEST_F(Nights, PruneAsksAndThenRemovesOnlyOldRuns) {
  run({"-n", "2", "--", "sh", "-c", "echo old"});
  run({"-n", "1", "--", "false"});
  EXPECT_THAT(crashrate({"prune", "--older-than", "1d"}).out, HasSubstr("Removed 0 runs"));
  EXPECT_EQ(crashrate({"prune", "--keep", "1"}).code, 2);
  EXPECT_EQ(crashrate({"prune", "--older-than", "30", "--yes"}).code, 2);
  EXPECT_THAT(crashrate({"prune", "--older-than", "6m", "--yes"}).err, HasSubstr("could mean months"));
  EXPECT_EQ(series().size(), 2);
  EXPECT_EQ(crashrate({"prune", "--keep", "1", "--yes"}).code, 0);
  ASSERT_EQ(series().size(), 1);
  EXPECT_EQ(series()[0]["case"], "false");

  // A new run may get the key of a removed one, and must inherit nothing from it.
  crashrate({"prune", "--keep", "0", "--yes"});
  EXPECT_EQ(run({"-n", "1", "--", "true"}).result()["trials"], 1);
  EXPECT_EQ(output_of_trial(), "");
}

TEST_F(Nights, TheManualAndTheCompletionKnowEveryFlag) {
  EXPECT_THAT(crashrate({"manual"}).out, HasSubstr(R"(\-\-slurm\-batch)"));
  write("completion", crashrate({"manual", "--completion", "bash"}).out);
  const auto* complete =
      ". ./completion; COMP_WORDS=(crashrate run --tol); COMP_CWORD=2; _crashrate; echo $COMPREPLY";
  EXPECT_EQ(execute({"bash", "-c", complete}).out, "--tolerate\n");
}

}  // namespace
}  // namespace crashrate
