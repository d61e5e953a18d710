#include "testing/sandbox.h"

namespace crashrate {
namespace {

using Origins = Sandbox;

TEST_F(Origins, CasesOfOneNameInTwoFoldersShareNothing) {
  write("a/loader.toml", "command = ['sh', '-c', 'exit 139']\nexpect = 'faults'\ntrials = 1\n");
  write("b/loader.toml", "command = ['sh', '-c', 'exit 134']\nexpect = 'faults'\ntrials = 1\n");
  EXPECT_EQ(run({"a/loader.toml"}).code, 0);
  EXPECT_EQ(run({"b/loader.toml"}).code, 0);
  EXPECT_EQ(crashrate({"history", "--json", "-"}).json()["series"].size(), 2);
}

TEST_F(Origins, TwoCheckoutsShareTheirKnownCrashes) {
  for (const auto& [checkout, code] : Variables{{"one", "139"}, {"two", "134"}}) {
    write(checkout + "/.git", "");
    write(checkout + "/x.toml",
          "command = ['sh', '-c', 'exit " + code + "']\nexpect = 'faults'\ntrials = 1\n");
  }
  EXPECT_EQ(run({"one/x.toml"}).code, 0);
  EXPECT_EQ(run({"two/x.toml"}).code, 1);
}

}  // namespace
}  // namespace crashrate
