#include <csignal>

#include "base/pattern.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class NightlyScript : public Sandbox {
 protected:
  Reply night(Strings arguments) const {
    arguments.insert(arguments.begin(), build_folder() / "bin/crashrate-nightly");
    return execute(arguments);
  }
  Reply clean_night() const { return night({"--max-rate", "50%", "--", "true"}); }
  Reply crashing_night() const { return night({"--max-rate", "50%", "--", victim_path(), "every", "1"}); }

  [[nodiscard]] Strings published() const {
    Strings names;
    for (const auto& file : fs::recursive_directory_iterator(folder() / "nightly")) {
      if (file.is_regular_file()) names.push_back(file.path().extension());
    }
    std::ranges::sort(names);
    return names;
  }

  [[nodiscard]] std::size_t nights_stored() const {
    return crashrate({"history", "--json", "-"}).json().at("series").at(0).at("runs").size();
  }
};

TEST_F(NightlyScript, PublishesOnlyTheLatestNightsResults) {
  EXPECT_EQ(crashing_night().code, 1);
  EXPECT_THAT(published(), ElementsAre(".html", ".json", ".md", ".xml", ".zip"));
  EXPECT_EQ(clean_night().code, 0);
  EXPECT_THAT(published(), ElementsAre(".html", ".json", ".md", ".xml"));
  EXPECT_EQ(night({"no-such-case.toml"}).code, 2);
  EXPECT_THAT(published(), IsEmpty());
}

TEST_F(NightlyScript, RefusesItsOwnFlagsButNotTheCommands) {
  EXPECT_THAT(night({"--store", "elsewhere", "--", "true"}).err, HasSubstr("set CRASHRATE_STORE"));
  EXPECT_EQ(night({"--json=mine.json", "--", "true"}).code, 2);
  EXPECT_EQ(night({"-n", "1", "--", "true", "--json"}).code, 0);
}

TEST_F(NightlyScript, KeepsRunsForAnyTimeThatPruneTakes) {
  for (const char* keep : {"90min", "730d"}) {
    set_variable("CRASHRATE_KEEP", keep);
    EXPECT_EQ(clean_night().code, 0) << keep;
  }
  EXPECT_EQ(nights_stored(), 2);
  set_variable("CRASHRATE_KEEP", "0.001ms");
  EXPECT_EQ(clean_night().code, 0);
  EXPECT_EQ(nights_stored(), 1);
}

TEST_F(NightlyScript, AFailureToPruneLosesNothingAndHidesNoFault) {
  set_variable("CRASHRATE_KEEP", "1xd");
  const Reply reply = clean_night();
  EXPECT_EQ(reply.code, 4);
  EXPECT_THAT(reply.err, testing::AllOf(HasSubstr("1xd"), HasSubstr("CRASHRATE_KEEP")));
  EXPECT_THAT(published(), ElementsAre(".html", ".json", ".md", ".xml"));
  EXPECT_EQ(crashing_night().code, 1);
}

TEST_F(NightlyScript, EndsWithAClosedStoreWhenGitHubSignalsOnlyTheStepsShell) {
  write("step.sh", Pattern("run: (.*)").extract(os::read_file(victim_path("github-actions.yml"))) + "\n");
  write("cases/waits.toml", R"(command = ["sh", "-c", "echo $$ > '{case_dir}/../pid'; exec sleep 600"])");
  make_fifo("pid");
  set_variable("PATH", (build_folder() / "bin:").string() + variables().at("PATH"));
  Running step({"bash", "-e", "step.sh"}, variables(), folder());
  const pid_t trial = std::stoi(lines_of("pid").at(0));
  kill(step.pid(), SIGINT);
  EXPECT_EQ(step.finish().code, 130);
  EXPECT_FALSE(is_alive(trial));
  EXPECT_FALSE(fs::exists(folder() / ".crashrate/store.db-wal"));
  EXPECT_THAT(published(), testing::Contains(".xml"));
}

TEST_F(NightlyScript, LetsAnInconclusiveNightPassOnlyWhenAsked) {
  const Strings capped{"--max-rate", "1%", "-n", "1", "--", "true"};
  EXPECT_EQ(night(capped).code, 3);
  set_variable("CRASHRATE_INCONCLUSIVE", "0");
  EXPECT_EQ(night(capped).code, 0);
  EXPECT_EQ(crashing_night().code, 1);
}

TEST_F(NightlyScript, SharesItsTimeWithACaseThatHangsAndIsThenNotGreen) {
  write("cases/a.toml", "command = ['sleep', '600']");
  write("cases/b.toml", "command = ['true']");
  set_variable("CRASHRATE_INCONCLUSIVE", "0");
  const Reply reply = night({"cases", "--max-rate", "50%", "--time-budget", "8s"});
  EXPECT_EQ(reply.code, 4);
  EXPECT_THAT(reply.words(), HasSubstr("Trial 1 was cut short"));
  EXPECT_EQ(
      nlohmann::json::parse(os::read_file(folder() / "nightly/result.json"))["results"][1]["gate"]["verdict"],
      "passed");
}

}  // namespace
}  // namespace crashrate
