// The quick ordeals. ci/survival.py has the long ones.

#include <csignal>

#include "os/machine.h"
#include "store/sqlite.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Survival : public Sandbox {
 protected:
  void TearDown() override { EXPECT_THAT(os::glob(folder() / "tmp", "*"), IsEmpty()); }

  /// Runs a script, in which $0 is the program, in namespaces of its own.
  [[nodiscard]] std::optional<Reply> unshared(const std::string& kinds, const std::string& script) const {
    const Strings unshare = concat({{"unshare", os::user_id() == 0 ? "-f" : "-fr"}, split(kinds, " ")});
    if (execute(concat({unshare, {"true"}})).code != 0) return std::nullopt;
    return execute(concat({unshare, {"sh", "-c", script, program_path(), victim_path()}}));
  }

  static char state_of(const std::string& pid) {
    const std::string stat = os::read_file("/proc/" + pid + "/stat");
    return static_cast<char>(std::toupper(stat.at(stat.rfind(')') + 2)));
  }
};

TEST_F(Survival, CtrlZStopsTheTrialAndItsTimeout) {
  make_fifo("pids");
  make_fifo("go");
  // The kernel ignores Ctrl-Z in a process group with no parent in its session, so this gives it one. bash's
  // `wait -f` can loop for ever on a job that has been stopped.
  Running shell({"python3", "-c", R"(import os, pathlib, subprocess, sys
job = subprocess.Popen(sys.argv[1:], preexec_fn=os.setpgrp)
pathlib.Path("harness").write_text(str(job.pid))
job.wait())",
                 program_path(), "run", "-n", "1", "--timeout", "3s", "--", "sh", "-c",
                 "echo $$ > pids; read line < go"},
                variables(), folder());
  const std::string trial = lines_of("pids").at(0);
  wait_until([&] { return os::is_file(folder() / "harness") && !lines_of("harness").empty(); });
  const std::string harness = lines_of("harness").at(0);
  kill(std::stoi(harness), SIGTSTP);
  wait_until([&] { return state_of(trial) == 'T' && state_of(harness) == 'T'; });
  os::wait_readable({}, Seconds(3.5));
  kill(std::stoi(harness), SIGCONT);
  write("go", "\n");
  shell.finish();
  EXPECT_EQ(crashrate({"show", "--json", "-"}).result()["outcomes"]["passed"], 1);
}

TEST_F(Survival, AFreezeWithNoWarningIsNoHang) {
  const Reply reply = run({"-n", "1", "--trace", "off", "--timeout", "3s", "--", "sh", "-c",
                           "sleep .2; kill -STOP $PPID; sleep 4; kill -CONT $PPID; sleep .2"});
  EXPECT_EQ(reply.result()["outcomes"]["passed"], 1);
}

TEST_F(Survival, TheNextRunSweepsUpAfterOneThatWasKilledWhole) {
  make_fifo("ids");
  Running harness = start({"run", "-n", "1", "--", "sh", "-c", "echo $PPID >ids; sleep 600"});
  const pid_t supervisor = std::stoi(lines_of("ids").at(0));
  // Whichever outlived the other would clear up.
  kill(harness.pid(), SIGSTOP);
  wait_until([&] { return state_of(std::to_string(harness.pid())) == 'T'; });
  kill(supervisor, SIGKILL);
  kill(harness.pid(), SIGKILL);
  harness.finish();
  ASSERT_EQ(os::glob(folder() / "tmp", "*").size(), 1);
  // One that is in use stays.
  EXPECT_EQ(run({"-n", "1", "--trace", "off", "--", "sh", "-c",
                 R"("$0" run -n 1 -- true && test -d "$CRASHRATE_TMP")", program_path()})
                .code,
            0);
}

TEST_F(Survival, ATrialThatFinishedAsTheHarnessWasKilledIsNotRunAgain) {
  make_fifo("ids");
  Running harness = start({"run", "-n", "2", "--", "sh", "-c", R"(echo {trial} >> ran; [ {trial} = 2 ] && exit
    kill -STOP $(cut -d' ' -f4 /proc/$PPID/stat); echo "$CRASHRATE_TMP" > ids)"});
  // The supervisor renews the folder after it has sent the record.
  const fs::path tmp = lines_of("ids").at(0);
  wait_until([&] { return !fs::exists(tmp); });
  kill(harness.pid(), SIGKILL);
  harness.finish();
  EXPECT_EQ(crashrate({"resume", "-j", "2"}).code, 2);
  EXPECT_EQ(crashrate({"resume", "-j", "1", "--json", "-"}).result()["trials"], 2);
  EXPECT_THAT(lines_of("ran"), ElementsAre("1", "2"));
}

TEST_F(Survival, ATrialMayClearOutTmpdir) {
  EXPECT_EQ(run({"-n", "3", "--", "sh", "-c", R"(test -d "$CRASHRATE_TMP" && rm -r "$TMPDIR"/*)"}).code, 0);
}

TEST_F(Survival, AReportThatCannotBeWrittenIsAFailure) {
  run({"-n", "1", "--", "true"});
  EXPECT_EQ(execute({"sh", "-c", R"("$0" report > /dev/full)", program_path()}).code, 4);
}

TEST_F(Survival, AbsurdCaseFilesAreRefused) {
  std::string deep = "a";
  std::string wide = "command = ['true']\n";
  for (int index = 0; index < 200'000; ++index) deep += ".a";
  for (int index = 0; index <= 1000; ++index) wide += fmt::format("[variant.v{}]\n", index);
  EXPECT_THAT(run({write("deep.toml", deep + " = 1")}).err, HasSubstr("over 10000 dots"));
  EXPECT_EQ(run({write("odd.toml", "[=]")}).code, 2);
  EXPECT_THAT(run({write("wide.toml", wide)}).err, HasSubstr("at most 1000 variants"));
}

TEST_F(Survival, AFullDiskKeepsWhatWasStoredAndResumesOnceThereIsRoom) {
  const auto reply = unshared("--mount", R"(mkdir disk; mount -t tmpfs -o size=600k none disk
    "$0" run --store disk/store -n 40 -- sh -c 'echo >> ran; head -c 20000 /dev/zero' >/dev/null; echo $? > code
    "$0" show --store disk/store --json shown >/dev/null; cp ran ran-first
    mount -o remount,size=20m disk; "$0" resume --store disk/store --json -)");
  if (!reply) GTEST_SKIP() << "namespaces are not allowed here";
  EXPECT_THAT(lines_of("code"), ElementsAre("4"));
  EXPECT_THAT(reply->words(), HasSubstr("disk is full; free some space"));
  const auto shown = nlohmann::json::parse(os::read_file(folder() / "shown"));
  EXPECT_EQ(shown["results"][0]["trials"], fs::file_size(folder() / "ran-first") - 1);
  EXPECT_EQ(reply->result()["outcomes"]["passed"], 40);
}

TEST_F(Survival, PruneSaysWhatItRemovedWhenThereIsNoRoomToShrinkTheStore) {
  const auto reply = unshared("--mount", R"(mkdir disk; mount -t tmpfs -o size=20m none disk; cd disk
    for run in 1 2; do "$0" run -n 30 -- sh -c 'head -c 20000 /dev/zero; exit 1' >/dev/null; done
    mount -o remount,size=$(($(du -sk . | cut -f1) + 200))k .; "$0" prune --keep 1 --yes --json -)");
  if (!reply) GTEST_SKIP() << "namespaces are not allowed here";
  EXPECT_EQ(reply->code, 0) << reply->err;
  EXPECT_EQ(reply->json()["removed"].size(), 1);
  EXPECT_THAT(reply->words(), HasSubstr("The store keeps its size"));
}

TEST_F(Survival, ARunThatCannotBePrunedKeepsItsFiles) {
  run({"-n", "1", "--", "true"});
  run({"-n", "1", "--collect", "*.log", "--", "sh", "-c", "echo x > '{tmp}/a.log'; exit 139"});
  run({"-n", "1", "--", "true"});
  sqlite::Database(folder() / ".crashrate/store.db", sqlite::Database::Access::read_write)
      .script("CREATE TRIGGER t BEFORE DELETE ON runs WHEN old.key = 2 BEGIN SELECT raise(ABORT, 'no'); END");
  const Reply reply = crashrate({"prune", "--keep", "1", "--yes"});
  EXPECT_EQ(reply.code, 4);
  EXPECT_THAT(reply.words(), HasSubstr("having removed 1 run"));
  EXPECT_THAT(execute({"find", ".crashrate/files"}).out, HasSubstr("a.log"));
}

TEST_F(Survival, AReadOnlyStoreCanBeReadAndRunsNothing) {
  run({"-n", "2", "--", "true"});
  const auto reply = unshared("--mount", R"(mount --bind -o ro .crashrate .crashrate
    "$0" history >&2 && "$0" merge .crashrate --store copy >&2 && "$0" show --json - && "$0" run -- touch ran)");
  if (!reply) GTEST_SKIP() << "namespaces are not allowed here";
  EXPECT_EQ(reply->result()["trials"], 2);
  EXPECT_EQ(reply->code, 4);
  EXPECT_THAT(reply->words(), HasSubstr("check its permissions"));
  EXPECT_FALSE(fs::exists(folder() / "ran"));
}

TEST_F(Survival, ADamagedStoreIsNamedAndLeftAsItIs) {
  run({"-n", "2", "--", victim_path(), "segv"});
  const fs::path file = folder() / ".crashrate/store.db";
  sqlite::Database(file, sqlite::Database::Access::read_write).script("UPDATE arms SET spec = '{\"na'");
  const std::string garbled = os::read_file(file);
  for (const std::string& bytes : {garbled, garbled.substr(0, garbled.size() / 2), "junk" + garbled}) {
    os::write_file(file, bytes);
    for (const char* command : {"show", "history", "resume", "report"}) {
      const Reply reply = crashrate({command});
      EXPECT_EQ(reply.code, 4);
      EXPECT_THAT(reply.err, testing::ContainsRegex("store.db: .*it is damaged"));
    }
    if (bytes != garbled) {
      EXPECT_THAT(crashrate({"merge", ".crashrate", "--store", "new"}).err, HasSubstr(".crashrate/store.db"));
    }
    EXPECT_TRUE(os::read_file(file) == bytes);
  }
}

TEST_F(Survival, AStoreOfTheFirstFormatOpensWhole) {
  write(".crashrate/store.db", "");
  sqlite::Database(folder() / ".crashrate/store.db", sqlite::Database::Access::read_write)
      .script(os::read_file(victim_path("format-1.sql")));
  const auto series = crashrate({"history", "--json", "-"}).json()["series"];
  ASSERT_EQ(series.size(), 1);
  const auto gated = crashrate({"show", series[0]["runs"][0]["run"], "--trial", "3", "--json", "-"}).json();
  EXPECT_EQ(gated["results"][0]["gate"]["verdict"], "failed");
  EXPECT_EQ(gated["results"][0]["signatures"][0]["signal"], "SIGSEGV");
  EXPECT_EQ(gated["results"][0]["signatures"][0]["frames"][0]["module"], "libc.so.6");
  EXPECT_EQ(gated["trial"]["output"], "trial 3\n");
  EXPECT_EQ(crashrate({"show", "--json", "-"}).json()["changes"][0]["after"], "c");
  EXPECT_EQ(crashrate({"report", "-o", "bundle.zip"}).code, 0);
  EXPECT_EQ(crashrate({"merge", ".crashrate", "--store", "new", "--json", "-"}).json()["stores"][0]["added"],
            2);
}

TEST_F(Survival, AnUnrulyChildGetsItsTrueOutcome) {
  for (const auto& [outcome, script] :
       Variables{{"failed", "exec >&- 2>&-; sleep .1; exit 3"},
                 {"passed", "for i in $(seq 500); do sleep 600 & echo $! >> pids; done"},
                 {"crashed", "exec \"$0\" sleepers 1000 segv"}}) {
    EXPECT_EQ(run({"-n", "1", "--", "sh", "-c", script, victim_path()}).result()["outcomes"][outcome], 1)
        << script;
  }
  for (const auto& pid : lines_of("pids")) EXPECT_FALSE(is_alive(std::stoi(pid)));
}

TEST_F(Survival, AsPidOneItStillSeesAnAbortAndObeysSigterm) {
  // LeakSanitizer cannot stop the threads of a namespace's first process.
  set_variable("ASAN_OPTIONS", "detect_leaks=0");
  const auto reply = unshared("--pid", R"(exec "$0" run --json - -n 4 -- sh -c '
    [ {trial} = 3 ] && kill -TERM 1 && sleep 600; exec "$0" daemon pids throw up' "$1")");
  if (!reply) GTEST_SKIP() << "namespaces are not allowed here";
  EXPECT_EQ(reply->code, 143);
  EXPECT_EQ(reply->result()["trials"], 2);
  EXPECT_EQ(reply->result()["signatures"][0]["signal"], "SIGABRT");
}

TEST_F(Survival, AnOrdinaryUserGetsStacksAndLeavesNothing) {
  fs::copy_file(program_path(), folder() / "crashrate");
  for (const auto& shared : {folder().parent_path(), folder(), folder() / "tmp"})
    fs::permissions(shared, fs::perms::all);
  const Strings as_nobody =
      os::user_id() == 0 ? Strings{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"} : Strings{};
  const Reply reply = execute(concat({as_nobody,
                                      {"./crashrate", "run", "--json", "-", "-n", "2", "--", "sh", "-c",
                                       R"(cd "$CRASHRATE_TMP"; mkdir -p a/b; chmod 0 a; kill -SEGV $$)"}}));
  EXPECT_THAT(reply.result()["signatures"][0]["frames"], Not(IsEmpty())) << reply.err;
}

}  // namespace
}  // namespace crashrate
