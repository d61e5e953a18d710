#include "store/sqlite.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Resume : public Sandbox {
 protected:
  [[nodiscard]] Reply more(const std::string& trials) const {
    return crashrate({"resume", "--more", trials, "--json", "-"});
  }
};

TEST_F(Resume, MoreTrialsJoinARunUnderBoundsThatAllowForTheSecondLook) {
  EXPECT_THAT(run({"-n", "4", "--", "sh", "-c", "echo >>log"}).json()["next"], HasSubstr("--more"));
  const auto result = more("3").result();
  EXPECT_EQ(result["trials"], 7);
  EXPECT_EQ(result["interval"], "confidence-sequence");
  EXPECT_EQ(more("2").result()["trials"], 9);
  EXPECT_EQ(os::read_file(folder() / "log").size(), 9);
}

TEST_F(Resume, MoreTrialsDecideWhatACapLeftOpen) {
  const std::string from_3 = "[ {} -lt 3 ] || exit 139";
  write("x.py", "");
  for (const Strings& capped :
       {Strings{"run", "--max-rate", "20%", "-n", "3", "--", "true"},
        Strings{"compare", "-n", "2", "-a", "true", "-b", "sh -c 'exit 139'"},
        Strings{"bisect", "-n", "3", "--values", "1,2,3,4", "--", "sh", "-c", from_3}}) {
    const Reply first = crashrate(capped);
    EXPECT_EQ(first.code, 3) << capped[0];
    EXPECT_THAT(first.err, HasSubstr("--more")) << capped[0];
    EXPECT_EQ(more("60").code, 0) << capped[0];
  }
  run({"--max-rate", "20%", "--", "sh", "-c", "exit 139"});
  EXPECT_EQ(more("5").code, 2);
}

TEST_F(Resume, RefusesAProgramALibraryOrATestFileThatHasChanged) {
  const auto copy = [&](const std::string& victim, const std::string& name) {
    fs::permissions(write(name, os::read_file(victim_path(victim))), fs::perms::owner_all);
  };
  const auto expect_refusal = [&](const Strings& command, const std::string& file) {
    run(concat({{"-n", "1", "--"}, command}));
    EXPECT_EQ(more("1").result()["trials"], 2) << file;
    copy("libfragile1.so", file);
    const Reply refused = more("1");
    EXPECT_EQ(refused.code, 2) << file;
    EXPECT_THAT(refused.err, HasSubstr(file));
    EXPECT_EQ(crashrate({"show", "--json", "-"}).json()["complete"], true);
  };
  copy("victim", "program");
  expect_refusal({"sh", "-c", "./program"}, "program");
  copy("libannounce.so", "libx.so");
  expect_refusal({"sh", "-c", "\"$0\" load ./libx.so", victim_path()}, "libx.so");
  write("test_x.py", "");
  expect_refusal({"echo", "test_x.py::test_a"}, "test_x.py");
}

using ResumedVariables = Sandbox;

TEST_F(ResumedVariables, MayLackOneThatOnlyTheFirstReleaseRecordedAndAnyOtherIsNamed) {
  set_variable("TF_CLI_CONFIG_FILE", "x");
  run({"-n", "1", "--", "true"});
  sqlite::Database(folder() / ".crashrate/store.db", sqlite::Database::Access::read_write)
      .script("UPDATE arms SET conditions = json_set(conditions, '$.variables.TF_CLI_CONFIG_FILE', 'x')");
  EXPECT_EQ(crashrate({"resume", "--more", "1"}).code, 0);
  set_variable("OMP_NUM_THREADS", "3");
  EXPECT_THAT(crashrate({"resume", "--more", "1"}).words(),
              HasSubstr("changed (the variable OMP_NUM_THREADS)"));
}

}  // namespace
}  // namespace crashrate
