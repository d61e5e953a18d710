#include "store/store.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

using Prune = Sandbox;

TEST_F(Prune, ARunFromAFastClockIsNotTheLatestAndDisplacesNone) {
  const std::string today = run({"-n", "1", "--", "true"}).json()["run"];
  Store::open_or_create(folder() / "fast")
      .add_run({"tomorrow", unix_now() + Seconds(86400), {}, "", 0.95, {"run"}});
  EXPECT_THAT(crashrate({"merge", "fast"}).out, HasSubstr("future"));
  EXPECT_THAT(crashrate({"prune", "--keep", "1", "--yes", "--json", "-"}).json()["removed"], IsEmpty());
  EXPECT_EQ(crashrate({"show", "--json", "-"}).json()["run"], today);
}

}  // namespace
}  // namespace crashrate
