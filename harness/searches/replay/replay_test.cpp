#include "searches/replay/replay.h"

#include "os/processor.h"
#include "testing/model_world.h"

namespace crashrate {
namespace {

TEST_F(ModelWorld, ReplaySaysWhetherTheReportedCrashAppearsAndWhatDiffers) {
  for (const bool same : {true, false}) {
    Replay search;
    search.plan = {
        {{{.schedule = {.trials = 10}, .counting = {Expect::faults, {{MatchKind::signature, "c0ffee"}}}}}},
        {.faults = 3, .trials = 9, .conditions = {.options = {.root_only = true}}}};
    const auto run = carry_out(
        search, [&](const auto&, auto number) { return crash_if(number == 4, same ? "c0ffee" : "bad"); });
    EXPECT_EQ(search.json(run)["reproduced"], same);
    EXPECT_EQ(search.status(run), same ? Status::passed : Status::failed);
    EXPECT_EQ(search.json(run)["differences"].dump(),
              R"([{"name":"root only","before":"yes","after":"no"}])");
  }
}

TEST_F(ModelWorld, ReplaySaysThatTheReportIsFromAnotherProcessor) {
  for (const std::string theirs : {"x86-64", "aarch64"}) {
    Replay search;
    search.plan = {{{{.schedule = {.trials = 1}}}},
                   {.faults = 1, .trials = 1, .conditions = {.architecture = theirs}}};
    const auto run = carry_out(search, [](const auto&, auto) { return crash_if(false); });
    EXPECT_EQ(contains(join(search.summary(run), " "), "The report is from " + theirs),
              theirs != os::processor_name);
  }
}

}  // namespace

}  // namespace crashrate
