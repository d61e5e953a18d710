#include <fcntl.h>

#include <csignal>

#include "os/deadline.h"
#include "os/proc.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

using WatchedJobs = Sandbox;

TEST_F(WatchedJobs, HaveTheSameStreamsStatusAndSignals) {
  write("job", "cat; echo said >&2; grep '^Sig[BI]' /proc/self/status; ls /proc/self/fd; exit 77");
  const auto with = [&](const std::string& prefix) {
    return execute({"sh", "-c", "trap '' INT PIPE; echo in | " + prefix + " sh job 7</dev/null"});
  };
  const Reply plain = with("");
  const Reply watched = with(shell_join(Strings{program_path(), "watch", "--"}));
  EXPECT_EQ(std::tie(watched.code, watched.out, watched.err), std::tie(plain.code, plain.out, plain.err));
  EXPECT_EQ(crashrate({"watch", "--", "./nothing"}).code, 127);
  EXPECT_EQ(crashrate({"watch", "--", "./job"}).code, 126);
}

TEST_F(WatchedJobs, RunWhenNothingElseCan) {
  EXPECT_EQ(execute({"sh", "-c", R"(ulimit -f 10; "$0" watch -- echo hi)", program_path()}).out, "hi\n");
  set_variable("TMPDIR", "/tmp");
  set_variable("CRASHRATE_CACHE", "/dev/null/cache");
  EXPECT_THAT(crashrate({"watch", "--", victim_path(), "segv"}).err, HasSubstr("write_to_null"));
  set_variable("TMPDIR", "/nowhere");
  const Reply reply = crashrate({"watch", "--", "sh", "-c", "exit 5"});
  EXPECT_EQ(reply.code, 5);
  EXPECT_THAT(reply.err, HasSubstr("the job runs unwatched"));
}

TEST_F(WatchedJobs, GetASignalOnceWhoeverItWasSentTo) {
  // Real-time signals are queued, so a second copy could not hide behind the first.
  write("job.py", R"(import signal as s
s.pthread_sigmask(s.SIG_BLOCK, [40, 41, 42])
open("ready", "w").write("yes")
while (got := s.sigwait([40, 41, 42])) != 42:
    print(got)
)");
  make_fifo("ready");
  Running watch = start({"watch", "--", "python3", "job.py"});
  std::ignore = lines_of("ready");
  kill(watch.pid(), 40);
  kill(-watch.pid(), 41);
  kill(watch.pid(), 42);
  auto got = split(watch.finish().out, "\n");
  std::ranges::sort(got);
  EXPECT_THAT(got, ElementsAre("40", "41"));
}

/// An interactive shell, with job control.
class OnATerminal : public Sandbox {
 protected:
  OnATerminal() {
    unlockpt(terminal_.get());
    set_variable("W", program_path());
    set_variable("PS1", "prompt>");
    set_variable("TERM", "dumb");
    // The first terminal that a session's leader opens becomes its own.
    shell_.emplace(Strings{"sh", "-c", R"(exec bash --norc --noediting +o history -i <>"$0" >&0 2>&0)",
                           ptsname(terminal_.get())},
                   variables(), folder());
    await("prompt>");
  }
  ~OnATerminal() override {
    terminal_.close();
    shell_->finish();
  }

  void type(std::string_view keys) const {
    ASSERT_EQ(::write(terminal_.get(), keys.data(), keys.size()), keys.size());
  }

  /// Returns what has been shown since the last call, up to that text.
  std::string await(const std::string& text) {
    for (const os::Deadline deadline(Seconds(120)); !contains(screen_, text);) {
      if (deadline.passed()) throw std::runtime_error("the terminal shows only: " + screen_);
      os::wait_readable(std::array<const os::Fd*, 1>{&terminal_}, Seconds(1));
      std::array<char, 4096> bytes{};
      screen_.append(bytes.data(), std::max<ssize_t>(0, read(terminal_.get(), bytes.data(), bytes.size())));
    }
    const std::string before = screen_.substr(0, screen_.find(text));
    screen_.erase(0, before.size() + text.size());
    return before;
  }

  /// Returns the ids of the job and of `watch`.
  std::pair<pid_t, pid_t> watch(const std::string& script) {
    write("job", "echo ids: $$ $PPID .\n" + script);
    type("$W watch -- sh job\n");
    await("ids: ");
    const Strings ids = split(await(" ."), " ");
    return {std::stoi(ids.at(0)), std::stoi(ids.at(1))};
  }

  std::string status() {
    await("prompt>");
    type("echo $?\n");
    return split(await("prompt>"), "\r\n").back();
  }

 private:
  os::Fd terminal_{posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK), "open a terminal"};
  std::optional<Running> shell_;
  std::string screen_;
};

TEST_F(OnATerminal, CtrlCEndsTheJobAsItWouldUnwatched) {
  watch("test -t 0 -a -t 1 -a -t 2 && echo asleep; read line");
  await("asleep");
  type("\x03");
  EXPECT_EQ(status(), "130");
}

TEST_F(OnATerminal, CtrlZStopsTheJobUntilFg) {
  const auto [job, watcher] = watch("read line; echo got $line; exit 3");
  type("\x1a");
  EXPECT_EQ(status(), "148");
  EXPECT_EQ(os::proc::status(job).state, 'T');
  type("fg\n");
  wait_until([&, pid = job] { return os::proc::status(pid).state != 'T'; });
  type("word\n");
  await("got word");
  EXPECT_EQ(status(), "3");
}

TEST_F(OnATerminal, AJobThatIsContinuedAloneStillEndsTheWatch) {
  const auto [job, watcher] = watch("kill -STOP $$");
  EXPECT_EQ(status(), "148");
  kill(job, SIGCONT);
  wait_until([&, pid = watcher] { return os::proc::status(pid).has_ended(); });
  EXPECT_EQ(crashrate({"show", "--json", "-"}).result()["outcomes"]["passed"], 1);
}

TEST_F(OnATerminal, AClosedPipeEndsTheJobWithSigpipe) {
  type("set -o pipefail; $W watch -- yes | head -1\n");
  EXPECT_EQ(status(), "141");
}

TEST_F(OnATerminal, TheJobOutlivesAKilledWatcherAndItsCrashIsStillExplained) {
  make_fifo("go");
  const auto [job, watcher] =
      watch("read line <go; echo went on; exec " + shell_join(Strings{victim_path(), "segv"}));
  kill(watcher, SIGKILL);
  EXPECT_EQ(status(), "137");
  write("go", "\n");
  await("went on");
  EXPECT_THAT(await("crashrate triage"), HasSubstr("write_to_null"));
}

}  // namespace
}  // namespace crashrate
