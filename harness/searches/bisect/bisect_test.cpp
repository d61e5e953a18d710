#include <csignal>

#include "searches/bisect_environments/bisect_environments.h"
#include "searches/search.h"
#include "testing/bisect_model.h"
#include "testing/model_world.h"
#include "testing/wheelhouse.h"

namespace crashrate {
namespace {

std::string summary_of(const Reply& reply) {
  const auto answer = reply.json();
  std::string text = answer["verdict"];
  for (const auto& change : answer["changes"])
    text += fmt::format(" {}..{}", change["before"].get<std::string>(), change["after"].get<std::string>());
  return text;
}

TEST_F(ModelWorld, BisectFindsAStepPastAVersionThatCannotRun) {
  BisectVersions search;
  search.plan.cases = cases_named({"1", "2", "3", "4", "5", "6"}, 2);
  carry_out(search, [](const std::string& version, auto number) {
    return version == "3" ? Ending{.outcome = Outcome::failed} : crash_if(version > "3" && number % 4 == 0);
  });
  ASSERT_EQ(search.answer.verdict, BisectVerdict::introduced);
  EXPECT_EQ(search.answer.changes.at(0).before, 1);
  EXPECT_EQ(search.answer.changes.at(0).after, 3);
}

TEST_F(ModelWorld, BisectOfEnvironmentsNamesThePackagesThatAreNeededTogether) {
  for (const char* name : {"a", "b", "c"}) {
    packages["good"].push_back({name, "1", "pip"});
    packages["bad"].push_back({name, "2", "pip"});
  }
  BisectEnvironments search;
  search.plan = {{cases_named({"good", "bad"})}, {.between_environments = true}};
  const auto run = carry_out(search, [](const std::string& mix, auto) {
    return crash_if(mix == "bad" || (contains(mix, "bad's a") && mix.ends_with('c')));
  });
  EXPECT_THAT(search.answer.minimal, ElementsAre("a", "c"));
  EXPECT_NE(dynamic_cast<BisectEnvironments*>(load_search(run).get()), nullptr);
}

class BisectValues : public Sandbox {
 protected:
  /// Each version is a digit, and `arms` says what each does, as the arms of a shell's `case`.
  static Strings arguments(const std::string& arms, const Strings& flags = {}) {
    return concat({{"bisect", "--json", "-", "--values", "1,2,3,4,5,6,7,8"},
                   flags,
                   {"--", "sh", "-c", "case {}:{trial} in " + arms + " esac"}});
  }
  [[nodiscard]] Reply bisect(const std::string& arms, const Strings& flags = {}) const {
    return crashrate(arguments(arms, flags));
  }
};

TEST_F(BisectValues, FindsTheDirectionItself) {
  const Reply reply = bisect("[6-8]:*) exit 139;;");
  EXPECT_EQ(summary_of(reply), "introduced 5..6");
  EXPECT_EQ(reply.code, 0);
  EXPECT_GE(reply.json()["changes"][0]["posterior"], 0.99);
  EXPECT_EQ(reply.json()["versions"].size(), 8);
  const auto one_version = crashrate({"show", "--case", "6", "--json", "-"}).json();
  EXPECT_EQ(one_version["kind"], "bisect");
  EXPECT_EQ(one_version["results"].size(), 1);
  EXPECT_EQ(summary_of(bisect("[1-2]:*[05]) exit 139;;", {"-j", "3"})), "fixed 2..3");
  EXPECT_EQ(summary_of(bisect("[4-5]:*) exit 139;;")), "window 3..4 5..6");
  EXPECT_EQ(summary_of(bisect("*) exit 139;;")), "no-change");
  EXPECT_EQ(summary_of(bisect("", {"--confidence", "0.6"})), "no-fault");
}

TEST_F(BisectValues, AVersionThatFailsIsAGapAndNeverAFix) {
  const Reply reply = bisect("[1-3]:*) exit 139;; [45]:*) exit 1;;");
  EXPECT_EQ(summary_of(reply), "fixed 3..6");
  EXPECT_EQ(reply.json()["changes"][0]["gap"].get<Strings>(), (Strings{"4", "5"}));
  EXPECT_EQ(summary_of(bisect("[1-3]:*) exit 139;; *) exit 1;;")), "inconclusive");
  EXPECT_EQ(summary_of(bisect("[1-3]:*) exit 139;; *) echo go; exit 1;;", {"--reached", "go"})),
            "fixed 3..4");
  EXPECT_EQ(bisect("*) exit 1;;").code, 3);
}

TEST_F(BisectValues, ACrashThatBecameAnotherIsNotFixed) {
  EXPECT_EQ(summary_of(bisect("[1-3]:*) exit 139;; *) exit 134;;")), "fault-changed 3..4");
  EXPECT_EQ(summary_of(bisect("[1-3]:*) exit 139;; *) exit 134;;", {"--match", "signal:SEGV"})),
            "fault-changed 3..4");
  const Reply later_bug = bisect("[1-2]:*) exit 139;; 8:*) exit 134;;");
  EXPECT_EQ(summary_of(later_bug), "fixed 2..3");
  EXPECT_THAT(later_bug.words(), HasSubstr("8 has another fault"));
}

TEST_F(BisectValues, WhatIsKnownSavesTrialsAndACapIsInconclusive) {
  const std::string arms = "[6-8]:*) exit 139;;";
  EXPECT_LT(bisect(arms, {"--known", "8=50/50", "--known", "1=0/50"}).json()["trials"],
            bisect(arms).json()["trials"]);
  EXPECT_LT(bisect(arms, {"--reuse", "--no-confirm"}).json()["trials"], 8);
  const Reply capped = bisect(arms, {"-n", "4"});
  EXPECT_EQ(summary_of(capped), "inconclusive");
  EXPECT_EQ(capped.code, 3);
}

TEST_F(BisectValues, StoredFaultsAreNotReusedOnceTheFaultHasGone) {
  const std::string arms = "[6-8]:*) [ -e mended ] || exit 139;;";
  EXPECT_EQ(summary_of(bisect(arms)), "introduced 5..6");
  write("mended", "");
  EXPECT_EQ(summary_of(bisect(arms, {"--reuse", "--confidence", "0.6"})), "no-fault");
}

TEST_F(BisectValues, AConfirmationGoesOnWhereItWasInterrupted) {
  const std::string arms =
      "*) echo >>log; [ $(wc -l <log) = $(cat stop) ] && kill $PPID && sleep 600; [ {} -lt 6 ] || exit 139;;";
  write("stop", "0");
  const auto whole = bisect(arms, {"--confirm"}).json();
  write("stop", std::to_string((2 * whole["trials"].get<int>()) - 2));
  EXPECT_EQ(bisect(arms, {"--confirm"}).code, 4);
  const auto resumed = crashrate({"resume", "--json", "-"}).json();
  EXPECT_NEAR(resumed["trials"].get<int>(), whole["trials"].get<int>(), 1);  // Half a pair may be lost to it.
  EXPECT_EQ(resumed["changes"][0]["confirmation"], whole["changes"][0]["confirmation"]);
}

TEST_F(BisectValues, ConfirmingRejectsABoundaryThatOnlyAStreakMade) {
  EXPECT_EQ(bisect("[6-8]:*) exit 139;;", {"--confirm"}).json()["changes"][0]["confirmation"]["verdict"],
            "b-worse");
  const Reply streak = bisect("[6-8]:[1-3]) exit 139;;", {"--confirm", "--known", "8=50/50"});
  EXPECT_EQ(streak.json()["verdict"], "inconclusive");
  EXPECT_THAT(streak.json()["reason"], HasSubstr("did not confirm"));
}

TEST_F(BisectValues, AKilledSearchResumesWithNothingLostOrRepeated) {
  make_fifo("fifo");
  Running running =
      start(arguments("*) touch log; [ $(wc -l <log) = 6 ] && mkdir once && echo >fifo && sleep 600; echo "
                      "{}:{trial} >>log; [ {} -lt 6 ] || exit 139;;"));
  std::ignore = lines_of("fifo");
  EXPECT_THAT(crashrate({"resume"}).err, HasSubstr("still working"));
  kill(running.pid(), SIGKILL);
  running.finish();
  const Reply reply = crashrate({"resume", "--json", "-"});
  EXPECT_EQ(summary_of(reply), "introduced 5..6");
  const Strings log = lines_of("log");
  EXPECT_EQ(reply.json()["trials"], log.size());
  EXPECT_EQ(std::set(log.begin(), log.end()).size(), log.size());
}

TEST_F(BisectValues, ARunAndAComparisonResumeTooButOnlyUnderTheSameConditions) {
  const std::string job =
      "sh -c '[ {trial} = 3 ] && mkdir once && kill -TERM $PPID && sleep 600; echo >>log'";
  EXPECT_EQ(crashrate(concat({{"run", "-n", "5", "--"}, shell_split(job)})).code, 4);
  set_variable("CUDA_MODULE_LOADING", "EAGER");
  EXPECT_THAT(crashrate({"resume"}).err,
              HasSubstr("conditions have changed (the variable CUDA_MODULE_LOADING)"));
  fs::remove(folder() / "once");
  fs::remove(folder() / "log");
  EXPECT_EQ(crashrate({"compare", "-n", "10", "-a", job, "-b", "true"}).code, 4);
  EXPECT_EQ(crashrate({"resume", "--json", "-"}).json()["comparisons"][0]["pairs"], 10);
  EXPECT_EQ(os::read_file(folder() / "log").size(), 10);
}

TEST_F(BisectValues, FoldersOfLibrariesCountOnlyIfTheyWereMapped) {
  for (const char* version : {"v1", "v2", "v3"}) {
    write(fs::path(version) / "lib/libdemo.so",
          os::read_file(victim_path(version[1] == '1' ? "libannounce.so" : "libfragile1.so")));
  }
  const auto search = [&](const std::string& library) {
    return crashrate({"bisect", "--json", "-", "--env", "FRAGILE_LOAD=1", "--dirs", "v1", "v2", "v3", "--",
                      victim_path(), "load", library});
  };
  const Reply reply = search("libdemo.so");
  EXPECT_EQ(summary_of(reply), "introduced v1..v2");
  EXPECT_EQ(reply.json()["versions"][1]["mapped"], true);
  const Reply pinned = search("v3/lib/libdemo.so");
  EXPECT_EQ(summary_of(pinned), "inconclusive");
  EXPECT_THAT(pinned.json()["versions"][0]["set_aside"], HasSubstr("mapped in place of its own"));
}

using BisectPackages = Wheelhouse;

TEST_F(BisectPackages, VariesOneLibraryAgainstAFrameworksPinWithinADiskBudget) {
  for (const char* version : {"1.2", "1.9", "1.10", "2.0rc1"})
    wheel("lib", version, {{"__init__.py", version == std::string("1.10") ? segfault : ""}});
  wheel("app", "1.0", {{"__init__.py", "import lib"}}, "lib==1.2");
  write("x.py", "import app");
  EXPECT_THAT(crashrate({"bisect", "--pip", "gone", "x.py"}).err, HasSubstr("no package gone"));
  EXPECT_THAT(crashrate({"bisect", "--pip", "lib>3", "x.py"}).err, HasSubstr("from 1.2 to 1.10"));

  const Reply reply = crashrate({"bisect", "--json", "-", "--yes", "--pip", "lib", "--with", "app", "x.py"});
  ASSERT_EQ(summary_of(reply), "introduced 1.9..1.10") << reply.err;
  EXPECT_EQ(reply.json()["changes"][0]["packages"], R"([{"name":"lib","before":"1.9","after":"1.10"}])"_json);

  const std::int64_t one =
      crashrate({"cache", "prune", "--yes", "--json", "-"}).json()["removed"][0]["bytes"];
  const Reply again = crashrate({"bisect", "--json", "-", "--yes", "--pip", "lib>1.2", "--with", "app",
                                 "x.py", "--disk-budget", std::to_string(one * 3 / 2)});
  EXPECT_GT(again.json()["versions"][0]["known_before"], 0);
  EXPECT_EQ(cached(), 1);
}

TEST_F(BisectPackages, NamesThePackageThatMakesTheBadEnvironmentBad) {
  for (const char* name : {"lib", "other"}) {
    wheel(name, "1", {{"__init__.py", ""}});
    wheel(name, "2", {{"__init__.py", name[0] == 'l' ? segfault : ""}});
  }
  write("good.txt", "lib==1\nother==1");
  write("bad.txt", "lib==2\nother==2");
  write("x.py", "import other, lib");
  const Reply reply =
      crashrate({"bisect", "--json", "-", "--yes", "--good", "good.txt", "--bad", "bad.txt", "x.py"});
  EXPECT_EQ(reply.json()["minimal"], R"(["lib"])"_json) << reply.err;
  EXPECT_EQ(cached(), 2);
}

TEST(BisectPolicy, IsNotMisledByBurstsAsThePosteriorAloneIs) {
  BisectScenario flat{
      .low = 0.2, .high = 0.2, .versions = 4, .noise = BisectScenario::Noise::bursts, .cap = 200};
  EXPECT_LE(simulate_bisection(flat, 30, 1).wrong, 0.04);
  flat.confirm = false;
  EXPECT_GE(simulate_bisection(flat, 30, 1).wrong, 0.2);
}

TEST(BisectPolicy, FindsAStepInFewTrials) {
  EXPECT_LE(simulate_bisection({.high = 1, .confirm = false}, 20, 1).mean_trials, 17);
  const BisectScore even = simulate_bisection({0, 0.5}, 20, 1);
  EXPECT_LE(even.mean_trials, 70);
  EXPECT_EQ(even.wrong, 0);
}

TEST_F(BisectValues, TheTableHidesNoOtherEndingAndTheAnswerSaysWhatItCanMiss) {
  EXPECT_EQ(bisect("[1-3]:*) exit 139;; *) exit 134;;").code, 0);
  EXPECT_THAT(crashrate({"show"}).words(), HasSubstr("crashed or hung in another way"));
  const Reply reply = bisect("[1-3]:*) exit 139;; *) echo go; exit 1;;", {"--reached", "go"});
  EXPECT_THAT(reply.json()["summary"],
              testing::AllOf(HasSubstr("failed after the --reached text"), HasSubstr("came back")));
}

TEST_F(BisectValues, RunningOutOfTimeIsNotFailingToConfirm) {
  const Reply reply = bisect("*:7) sleep 600;; [6-8]:*) exit 139;;",
                             {"--known", "5=0/50", "--known", "6=50/50", "--time-budget", "2s"});
  EXPECT_THAT(reply.json()["reason"], testing::StartsWith("the time budget ran out"));
  EXPECT_EQ(reply.json()["complete"], false);
}

}  // namespace
}  // namespace crashrate
