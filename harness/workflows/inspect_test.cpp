#include <csignal>

#include "os/machine.h"
#include "os/proc.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Inspecting : public Sandbox {
 protected:
  [[nodiscard]] Reply inspect(const std::string& target) const {
    return crashrate({"inspect", "--json", "-", target});
  }
};

TEST_F(Inspecting, ALiveProcessHasItsPythonFramesAndNoticesNothing) {
  // A stop would end the wait with EINTR, and the write after a part of its bytes.
  write("job.py", R"(import ctypes, os, select, threading
libc, poll, (source, sink) = ctypes.CDLL(None), select.epoll(), os.pipe()
def wait():
    print("woken", libc.epoll_wait(poll.fileno(), ctypes.create_string_buffer(64), 1, -1))
def pour():
    print("wrote", os.write(sink, bytes(1 << 22)))
threads = [threading.Thread(target=wait, name="wärter"), threading.Thread(target=pour)]
for thread in threads: thread.start()
open("ready", "w").write(str(os.getpid()))
open("go").read()
os.fdopen(source, "rb").read(1 << 22)
threads[1].join()
poll.register(sink)
)");
  make_fifo("ready");
  make_fifo("go");
  Running job({"python3", "job.py"}, variables(), folder());
  const std::string pid = lines_of("ready").at(0);
  wait_until([&] {
    const std::string python = inspect(pid).json()["trial"]["processes"][0]["python"].dump();
    return contains(python, "job.py:4") && contains(python, "job.py:6") && contains(python, "job.py:10");
  });
  const Reply reply = inspect(pid);
  EXPECT_EQ(reply.result()["signatures"][0]["observed"], "live");
  EXPECT_GT(reply.json()["paused"], 0);
  EXPECT_THAT(reply.words(), HasSubstr("Python thread \"wärter\""));
  write("go", "");
  EXPECT_EQ(job.finish().out, "wrote 4194304\nwoken 1\n");
}

TEST_F(Inspecting, ADeadlockUnderAShellSaysWhoWaitsAndAStoppedProcessStaysSo) {
  Running job({"sh", "-c", R"("$0" cross-locks; exit)", victim_path("mistakes")}, variables(), folder());
  Reply reply;
  wait_until([&] {
    reply = inspect(std::to_string(job.pid()));
    return reply.result()["signatures"][0]["cause"]["kind"] == "deadlock";
  });
  EXPECT_THAT(reply.words(), testing::ContainsRegex("Who waits for whom: .* waits for thread"));
  kill(job.pid(), SIGSTOP);
  wait_until([&] { return os::proc::status(job.pid()).state == 'T'; });
  EXPECT_THAT(inspect(std::to_string(job.pid())).words(), HasSubstr("It had been stopped"));
  wait_until([&] { return os::proc::status(job.pid()).state == 'T'; });
  kill(-job.pid(), SIGKILL);
  job.finish();
}

TEST_F(Inspecting, ALogIsStoredAndReported) {
  const Reply reply = inspect(victim_path("logs/torchrun_exception.log"));
  EXPECT_EQ(reply.code, 0);
  EXPECT_EQ(reply.result()["failures"].at(0)["observed"], "log");
  EXPECT_THAT(reply.json()["next"], HasSubstr("crashrate watch"));
  EXPECT_THAT(crashrate({"report"}).out,
              testing::AllOf(HasSubstr("seen once, in its log"), Not(HasSubstr("processor"))));
}

TEST_F(Inspecting, AReportHasNoneOfTheNamesInALogFromElsewhere) {
  write("job.log",
        "alice@login7:/scratch/alice$ srun job\n  File \"/home/alice/a.py\", line 1, in <module>\n"
        "KeyError: 1\nsrun: error: gpu-17: task 0: Exited with exit code 1\n  host      : gpu-18\n");
  EXPECT_EQ(inspect("job.log").code, 0);
  EXPECT_THAT(crashrate({"report"}).out,
              testing::AllOf(HasSubstr("KeyError"), Not(testing::ContainsRegex("alice|login7|gpu-1"))));
}

TEST_F(Inspecting, WhatCannotBeReadIsNamed) {
  for (const auto& [target, words] : Variables{{"2147483000", "no running process"},
                                               {"missing.log", "missing.log"},
                                               {victim_path(), "a program or a library"}}) {
    const Reply reply = inspect(target);
    EXPECT_EQ(reply.code, 2);
    EXPECT_THAT(reply.err, HasSubstr(words));
  }
  EXPECT_FALSE(fs::exists(folder() / ".crashrate"));
}

class Cores : public Inspecting {
 protected:
  /// The trial's own answer. Its core is then the file "core".
  nlohmann::json crash(const Strings& command) {
    auto fault = run(concat({{"-n", "1", "--core", "--"}, command})).result()["signatures"].at(0);
    const auto kept = os::glob(folder(), os::with_any_depth(".crashrate/files/**/*core*"));
    if (kept.empty()) return {};
    fs::rename(kept.front(), folder() / "core");
    return fault;
  }

  void SetUp() override {
    if (os::core_pattern().starts_with('|') || crash({victim_path(), "segv"}).is_null())
      GTEST_SKIP() << "this machine leaves no core files";
  }
};

TEST_F(Cores, GiveTheAnswerOfTheLiveCrashAlsoBehindAHandler) {
  write("job.py", "import ctypes\ndef read():\n    ctypes.string_at(8)\nread()\n");
  for (const auto& command : std::vector<Strings>{{victim_path(), "overflow"},
                                                  {victim_path(), "handler", "abort", "in-thread"},
                                                  {victim_path(), "handler", "raise-later", "segv"},
                                                  {victim_path(), "handler", "fault", "segv"},
                                                  {victim_path("mistakes"), "free-twice"},
                                                  {victim_path(), "throw", "a word"},
                                                  {"python3", "-X", "faulthandler", "job.py"}}) {
    SCOPED_TRACE(command.back());
    const auto live = crash(command);
    const auto dead = inspect("core").result()["signatures"].at(0);
    for (const auto* field :
         {"bug", "signal", "address", "package", "location", "cause", "message", "exception"})
      EXPECT_EQ(dead[field], live[field]) << field;
    EXPECT_EQ(dead["observed"], "core");
  }
}

TEST_F(Cores, MayBeCompressedOrCutShort) {
  const auto whole = inspect("core").result()["signatures"].at(0);
  const std::string bytes = os::read_file(folder() / "core");
  ASSERT_EQ(execute({"gzip", "-1", "core"}).code, 0);
  EXPECT_EQ(inspect("core.gz").result()["signatures"][0]["bug"], whole["bug"]);

  write("half", bytes.substr(0, bytes.size() / 2));
  const Reply half = inspect("half");
  EXPECT_EQ(half.result()["signatures"][0]["frames"][0], whole["frames"][0]);
  EXPECT_THAT(half.words(), HasSubstr("The core was cut short"));
  write("scrap", bytes.substr(0, 200));
  EXPECT_EQ(inspect("scrap").code, 2);
}

TEST_F(Cores, AProgramThatHasChangedGivesNoNames) {
  fs::copy_file(victim_path(), folder() / "program");
  crash({"./program", "segv"});
  fs::copy_file(victim_path("mistakes"), folder() / "program", fs::copy_options::overwrite_existing);
  const Reply reply = inspect("core");
  EXPECT_THAT(
      reply.words(),
      testing::ContainsRegex("have changed since the core was written, and were not used: [^.]*/program"));
  EXPECT_TRUE(reply.result()["signatures"][0]["frames"].at(0)["function"].is_null());
}

}  // namespace
}  // namespace crashrate
