#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// Its crash is a model of a race that tracing hides.
class HiddenByTracing : public Sandbox {
 protected:
  [[nodiscard]] Reply with(const Strings& words) const {
    return crashrate(concat(
        {words,
         {"--json", "-", "--", "sh", "-c", ": {}; ! grep -q 'TracerPid:.0$' /proc/$$/status || exit 139"}}));
  }
};

TEST_F(HiddenByTracing, FailsAGateAndIsCountedApart) {
  const Reply reply = with({"run", "--max-rate", "10%"});
  EXPECT_EQ(reply.code, 1);
  const auto result = reply.result();
  EXPECT_EQ(result["gate"]["verdict"], "failed");
  EXPECT_EQ(result["trials"], 29);
  EXPECT_EQ(result["faults"]["count"], 0);
  EXPECT_EQ(result["untraced"]["faults"], 10);
  EXPECT_EQ(result["untraced"]["differs"], true);
}

TEST_F(HiddenByTracing, EndsAWaitForAFaultAndASearchThatSeesNone) {
  EXPECT_EQ(with({"run", "--until-fault"}).code, 1);
  EXPECT_THAT(with({"bisect", "--values", "1,2", "--confidence", "0.6"}).json()["reason"],
              HasSubstr("--trace off"));
}

TEST_F(HiddenByTracing, FailsAKnownCrashsGateIfItsSignalIsNew) {
  write("x.sh",
        "[ $CRASHRATE_TRIAL != 2 ] || { grep -q 'TracerPid:.0$' /proc/$$/status && exit $BARE; exit 139; }");
  for (const auto& [bare, code] : {std::pair("139", 0), {"134", 1}}) {
    set_variable("BARE", bare);
    EXPECT_EQ(run({"--tolerate", "50%", "--", "sh", "x.sh"}).code, code);
  }
}

TEST_F(HiddenByTracing, IsNotLookedForBeyondTheUsersNumber) {
  EXPECT_THAT(with({"run", "--max-rate", "10%", "-n", "29"}).words(),
              HasSubstr("No trial was run without tracing"));
  EXPECT_EQ(with({"run", "-n", "5"}).result()["untraced"], nullptr);
  EXPECT_EQ(with({"run", "--max-rate", "10%", "-n", "31"}).result()["untraced"]["trials"], 2);
}

}  // namespace
}  // namespace crashrate
