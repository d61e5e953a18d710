#include <csignal>

#include "explain/cause.h"
#include "explain/ending.h"
#include "explain/owner.h"
#include "model/serial.h"
#include "report/json.h"
#include "testing/scenes.h"

namespace crashrate {
namespace {

class SavedSnapshot : public testing::TestWithParam<Scene> {};

TEST_P(SavedSnapshot, IsExplainedWithNoProcess) {
  const auto saved =
      nlohmann::json::parse(os::read_file(victim_path(fmt::format("snapshots/{}.json", GetParam().name))));
  Arm arm{.details = from_text<ArmDetails>(saved.value("details", nlohmann::json::object()).dump())};
  const Ending ending = ending_of(from_text<Snapshot>(saved.at("job").dump()));
  const Role role = is_fault(ending.outcome) ? Role::fault : Role::other;
  arm.tally.add(ending.outcome, ending.signal, role);
  arm.groups = {{role, 1, 1, ending}};
  expect_as_in(GetParam(), nlohmann::json::parse(result_json(arm, 0.95).dump()));
}

INSTANTIATE_TEST_SUITE_P(Each, SavedSnapshot, testing::ValuesIn(all_scenes()));

TEST(SavedSnapshots, CoverEveryCause) {
  // The rest need reruns, and searches/run/gpu_study_test.cpp has them.
  const auto kinds = names(CauseKind{});
  for (const auto kind : std::span(kinds).first(static_cast<std::size_t>(CauseKind::stream_race)))
    EXPECT_GT(std::ranges::count(all_scenes(), kind, &Scene::cause), 0) << kind;
}

TEST(Snapshots, NameOnlyTheExceptionThatEndedTheProgram) {
  const auto exception_after = [](const std::string& before, const std::string& function) {
    const std::string traceback =
        "Traceback (most recent call last):\n  File \"x.py\", line 1, in " + function + "\nKeyError: 1\n";
    return ending_of({.exit = {.code = 1}, .output = {before + traceback}}).exception;
  };
  EXPECT_EQ(exception_after("E   ValueError: quoted\n", "<module>"), "KeyError");
  EXPECT_EQ(exception_after("", "handles_it"), "");
}

TEST(Snapshots, OfASanitizedProgramTakeNoOtherRuntimeErrorForAReport) {
  const auto outcome_for = [](const std::string& file) {
    return ending_of({.exit = {.code = 0},
                      .output = {file + ":3:7: runtime error: division by zero\n"},
                      .has_sanitizer = true})
        .outcome;
  };
  EXPECT_EQ(outcome_for("query.cpp"), Outcome::crashed);
  EXPECT_EQ(outcome_for("query.sql"), Outcome::passed);
}

TEST(Snapshots, OfNothingButOutputHaveAStackAndNoProcess) {
  const Snapshot log{
      .output = {R"(==7==ERROR: AddressSanitizer: SEGV on unknown address 0x000000000000 (pc 0x1 T0)
    #0 0x1 in __strlen_avx2 ../sysdeps/x86_64/multiarch/strlen-avx2.S:76
    #1 0x2 in parse /project/main.c:12
)"},
      .root_may_report = true};
  const Ending ending = ending_of(log);
  EXPECT_EQ(ending.signal, SIGSEGV);
  EXPECT_THAT(culprit_of(ending)->ids, IsEmpty());
  const Location place = location_of(ending, {}).value_or(Location{});
  EXPECT_EQ(place.file, "/project/main.c");
  EXPECT_EQ(place.line, 12);
}

}  // namespace
}  // namespace crashrate
