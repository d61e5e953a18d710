#include "explain/bug.h"

#include <gtest/gtest.h>

#include <csignal>

#include "explain/cause.h"
#include "explain/ending.h"
#include "explain/owner.h"

namespace crashrate {
namespace {

Ending crash(int signal, std::vector<Frame> frames, const std::string& message = "",
             const std::string& build = "1") {
  Ending ending{.outcome = Outcome::crashed, .signal = signal, .message = message};
  if (signal == SIGSEGV) ending.address = 0;
  Process& process = ending.processes.emplace_back();
  for (const auto& frame : frames) process.build_ids[frame.path] = build;
  process.threads = {{.is_main = true, .is_culprit = true, .frames = std::move(frames)}};
  identify(ending);
  return ending;
}

Ending fault_beside(Thread culprit, const Thread& other) {
  culprit.is_culprit = true;
  Ending ending{.outcome = Outcome::crashed, .signal = SIGSEGV, .address = 0};
  ending.processes.emplace_back().threads = {culprit, other};
  identify(ending);
  return ending;
}

bool same(const Ending& a, const Ending& b) {
  return may_be_same_bug(a.bug, b.bug);
}

TEST(Bugs, AnOffsetTellsTwoApartOnlyWithinOneBuild) {
  const auto at = [](std::uint64_t offset, const std::string& build) {
    return crash(SIGSEGV, {{"/env/libdemo.so", offset}}, "", build);
  };
  EXPECT_FALSE(same(at(0x10, "1"), at(0x90, "1")));
  EXPECT_TRUE(same(at(0x10, "1"), at(0x90, "2")));
}

TEST(Bugs, ASearchFollowsASymptomOnlyWithinOneBuild) {
  const Ending null = crash(SIGSEGV, {{"/env/libdemo.so", 1, "parse"}});
  Ending wild = null;
  wild.address = 1 << 30;
  identify(wild);
  const std::vector<Group> seen{{Role::fault, 1, 1, wild}};
  EXPECT_TRUE(same(null, wild));
  EXPECT_TRUE(is_bug(wild.bug, commonest_bug(seen, false)));
  EXPECT_FALSE(is_bug(null.bug, commonest_bug(seen, false)));
  EXPECT_TRUE(is_bug(null.bug, commonest_bug(seen, true)));
}

TEST(Bugs, ARuntimesFramesDoNotMakeTwoOne) {
  const auto below = [](int signal, const std::string& path, const Strings& runtime, const std::string& own) {
    std::vector<Frame> frames;
    for (const auto& name : runtime) frames.push_back({path, 1, name});
    frames.push_back({"/app", 2, own});
    return crash(signal, frames);
  };
  for (const Strings& runtime :
       {Strings{"std::sys::pal::unix::abort_internal", "std::panicking::rust_panic_with_hook",
                "core::panicking::panic_fmt"},
        Strings{"__pthread_kill_implementation", "raise", "abort", "__assert_fail"}}) {
    EXPECT_FALSE(same(below(SIGABRT, "/app", runtime, "parse"), below(SIGABRT, "/app", runtime, "render")))
        << runtime[0];
  }
}

TEST(Bugs, ADamagedHeapIsOneWhereverItIsNoticed) {
  const auto noticed = [](const std::string& caller, const std::string& message) {
    return crash(SIGABRT,
                 {{"/lib/libc.so.6", 1, "abort"},
                  {"/lib/libc.so.6", 2, "malloc_printerr"},
                  {"/env/libdemo.so", 3, caller}},
                 message);
  };
  const Ending first = noticed("grow", "malloc(): corrupted top size");
  const Ending second = noticed("drop", "corrupted size vs. prev_size");
  EXPECT_NE(first.signature, second.signature);
  EXPECT_EQ(first.bug.id, second.bug.id);

  KnownBugs known;
  known.add(first);
  EXPECT_TRUE(known.has(second));
  EXPECT_FALSE(known.has(crash(SIGSEGV, {{"/env/libdemo.so", 3, "grow"}})));
}

TEST(Bugs, AThreadLeftAtExitIsOneWhereverItDiesButNotTheSameUnderPython) {
  const auto left = [](const std::string& top, const std::string& program) {
    const Thread worker{.frames = {{"/env/libdemo.so", 1, top},
                                   {"/env/libdemo.so", 2, "work"},
                                   {"/lib/libc.so.6", 3, "start_thread"}}};
    const Thread main{.is_main = true,
                      .frames = {{"/lib/libc.so.6", 4, "__run_exit_handlers"},
                                 {"/lib/libc.so.6", 5, "exit"},
                                 {program, 6, "_start"}}};
    return fault_beside(worker, main);
  };
  EXPECT_TRUE(same(left("plan", "/app"), left("free_plan", "/app")));
  EXPECT_FALSE(same(left("plan", "/app"), left("plan", "/usr/bin/python3.11")));
}

TEST(Bugs, AStackThatNoticedDamageIsTheVictimWhateverItsBugsCause) {
  const Thread worker{.frames = {{"/env/libdemo.so", 1, "work"}, {"/app", 2, "loop"}}};
  const Thread main{.is_main = true,
                    .frames = {{"/lib/libc.so.6", 3, "calloc"},
                               {"/env/libother.so", 4, "tidy_up"},
                               {"/lib/libc.so.6", 5, "exit"},
                               {"/app", 6, "_start"}}};
  Arm arm{.groups = {{.count = 1, .ending = fault_beside(worker, main)},
                     {.count = 1, .ending = fault_beside(main, worker)}}};
  group_into_bugs(arm.groups);

  const Cause of_worker = cause_of(arm, arm.groups[0]).value_or(Cause{});
  const Cause of_main = cause_of(arm, arm.groups[1]).value_or(Cause{});
  EXPECT_EQ(of_worker.kind, CauseKind::thread_at_exit);
  EXPECT_EQ(of_main.kind, CauseKind::thread_at_exit);
  EXPECT_FALSE(of_worker.stack_is_victim);
  EXPECT_TRUE(of_main.stack_is_victim);
}

TEST(Bugs, DamageAmongThreadsPointsToTheInnermostPackageThatTheyShare) {
  const Conditions conditions{
      .libraries = {{.path = "/env/libdemo.so", .package = InstalledPackage{"demo", "1", "pip"}},
                    {.path = "/env/libother.so", .package = InstalledPackage{"other", "2", "pip"}}}};
  const Frame allocator{"/lib/libc.so.6", 1, "calloc"};
  const Frame other{"/env/libother.so", 2, "helper"};
  const Frame demo{"/env/libdemo.so", 3, "work"};
  const Frame app{"/app", 4, "loop"};
  const auto blamed = [&](const std::vector<Frame>& culprit, const std::vector<Frame>& second) {
    const Ending ending = fault_beside({.is_main = true, .frames = culprit}, {.frames = second});
    return package_of(ending, conditions).value_or(InstalledPackage{}).name;
  };
  EXPECT_EQ(blamed({allocator, other, demo, app}, {demo, app}), "demo");
  EXPECT_EQ(blamed({allocator, other, demo, app}, {other, demo, app}), "other");
  EXPECT_EQ(blamed({other, demo, app}, {demo, app}), "other");
}

TEST(Bugs, AFunctionIsNotTheLoaderForTheStartOfItsName) {
  EXPECT_EQ(crash(SIGSEGV, {{"/app", 1, "call_init_kernels"}, {"/app", 2, "main"}}).phase, Phase::run);
}

}  // namespace
}  // namespace crashrate
