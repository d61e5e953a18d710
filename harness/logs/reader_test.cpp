#include "logs/reader.h"

#include <unistd.h>

#include "base/pattern.h"
#include "base/signals.h"
#include "explain/cause.h"
#include "explain/ending.h"
#include "explain/owner.h"
#include "explain/ranks.h"
#include "model/serial.h"
#include "report/json.h"
#include "report/sections.h"
#include "testing/sandbox.h"

// The files in samples/ are real. Every log that is written out here is a model.
namespace crashrate::logs {
namespace {

/// Such as "crashed SIGSEGV, rank 1, train.py:26, heap-corruption".
std::string answer_for(const Snapshot& job) {
  const Ending ending = ending_of(job);
  Strings parts{std::string(name_of(ending.outcome)) +
                (ending.signal == 0 ? "" : " " + signal_name(ending.signal))};
  if (ending.ranks) parts.push_back(ranks_text(*ending.ranks));
  if (const auto place = location_of(ending, {}))
    add_to(parts, "{}{}:{}", ending.is_secondhand ? "noticed at " : "",
           fs::path(place->file).filename().string(), place->line);
  if (const auto cause = cause_of(ending, {})) parts.emplace_back(name_of(cause->kind));
  return join(parts, ", ");
}

std::string sample_log(const std::string& name) {
  return os::read_file(victim_path("logs/" + name + ".log"));
}

Snapshot read_named(const Variables& texts) {
  const os::TemporaryFolder folder;
  std::vector<fs::path> files;
  for (const auto& [name, text] : texts) os::write_file(files.emplace_back(folder.path() / name), text);
  return read_logs(files);
}

Snapshot read_text(const std::string& text) {
  return read_named({{"job.log", text}});
}

std::string answer_for(const std::string& text) {
  return answer_for(read_text(text));
}

std::string with_prefix(const std::string& prefix, const std::string& text) {
  std::string prefixed;
  for (const auto& line : split(text, "\n")) prefixed += prefix + line + "\n";
  return prefixed;
}

std::string times(int count, const std::string& text) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string traceback_of(const std::string& error, int line = 7, const char* function = "<module>") {
  return fmt::format(
      "Traceback (most recent call last):\n  File \"/job/a.py\", line {}, in {}\n    work()\n{}\n", line,
      function, error);
}

std::string raised_on(int rank, const std::string& error, int line = 7) {
  return with_prefix(fmt::format("[rank{}]: ", rank), traceback_of(error, line));
}

std::string lost_peer_on(int rank) {
  return raised_on(rank, "torch.distributed.DistBackendError: NCCL error: remote process exited", 90);
}

std::string timeout_on(int rank, const char* call = "ALLREDUCE, NumelIn=8, NumelOut=8") {
  return with_prefix(
      fmt::format("[rank{}]:[E501 01:02:03.456 ProcessGroupNCCL.cpp:1] ", rank),
      fmt::format("[Rank {0}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType={1}, "
                  "Timeout(ms)=10)\n"
                  "[PG ID 0 PG GUID 0(default_pg) Rank {0}] failure detected by watchdog at work sequence "
                  "id: 9 PG status: last enqueued work: 9, last completed work: 8\n",
                  rank, call));
}

std::string summary_of(int rank, int code) {
  return fmt::format("[0]:\n  rank      : {0} (local_rank: {0})\n  exitcode  : {1} (pid: 50{0})\n", rank,
                     code);
}

TEST(Logs, OfRealJobsGiveThePlantedFault) {
  for (const auto& [name, answer] :
       Variables{{"address_sanitizer", "crashed SIGSEGV, solve.cpp:6"},
                 {"caught_then_uncaught", "failed, misc.py:3"},
                 {"gdb_all_threads", "crashed SIGABRT, solve.cpp:7, uncaught-exception"},
                 {"mpirun_abort", "failed, rank 1"},
                 {"mpirun_double_free", "crashed SIGABRT, rank 1, heap-corruption"},
                 {"mpirun_ucx_segfault", "crashed SIGSEGV, rank 1"},
                 {"pool_exception", "failed, misc.py:3"},
                 {"ray_exception", "failed, rayjob.py:8"},
                 {"ray_segfault", "crashed SIGSEGV, rayjob.py:7"},
                 {"spawn_exception", "failed, no rank, train.py:24"},
                 {"srun_cancelled", "killed SIGTERM, no rank"},
                 {"srun_sigkill", "killed SIGKILL, rank 2"},
                 {"srun_torchrun_faulthandler", "crashed SIGSEGV, rank 3, train.py:26"},
                 {"torchrun_all_raise", "crashed SIGABRT, ranks 0 to 2, train.py:24"},
                 {"torchrun_exception", "failed, rank 1, train.py:24"},
                 {"torchrun_faulthandler", "crashed SIGSEGV, rank 1, train.py:26"},
                 {"torchrun_loader_segfault", "crashed SIGSEGV, rank 1, noticed at train.py:36"},
                 {"torchrun_rank_left", "failed, no rank, noticed at train.py:36"},
                 {"torchrun_record", "failed, rank 1, rec.py:26"},
                 // Rank 1 skipped it, and torchrun's "Root Cause" is rank 0.
                 {"torchrun_skipped_collective", "crashed SIGABRT, no rank, rank-mismatch"},
                 {"torchrun_stuck_loader", "failed, rank 1, rank-stalled"},
                 {"torchrun_tee_loader_exception", "failed, rank 1, rec.py:13"}})
    EXPECT_EQ(answer_for(sample_log(name)), answer) << name;
}

TEST(Logs, GiveOneBugForOneMistakeWhateverFollowedIt) {
  const auto bug_in = [](const char* name) { return ending_of(read_text(sample_log(name))).bug.id; };
  EXPECT_EQ(bug_in("torchrun_exception"), bug_in("torchrun_all_raise"));
  EXPECT_EQ(bug_in("torchrun_exception"),
            ending_of({.exit = {1}, .output = {traceback_of("ValueError: bad batch")}}).bug.id);
  EXPECT_NE(bug_in("torchrun_exception"), bug_in("ray_exception"));
}

TEST(Logs, LeaveOutTheFramesOfHandlers) {
  const Ending ucx = ending_of(read_text(sample_log("mpirun_ucx_segfault")));
  EXPECT_EQ(module_of(culprit_of(ucx)->frames.front()), "halo");
  EXPECT_EQ(ucx.address, 0);
  const Ending gdb =
      ending_of(read_text("Program terminated with signal SIGBUS, Bus error.\n#0  0x01 in raise () from "
                          "/lib/libc.so.6\n#1  <signal handler called>\n"
                          "#2  0x02 in scan (rows=0x0,\n    count=3) at /job/scan.c:12\n"));
  EXPECT_THAT(culprit_of(gdb)->frames, ElementsAre(Frame{"[reported]", 0, "scan", {"/job/scan.c", 12}}));
}

TEST(Logs, AreReadUnderAnyPrefixesAndEncoding) {
  const std::string log = sample_log("torchrun_faulthandler");
  const std::string answer = answer_for(log);
  for (const auto* prefix :
       {"2030-01-02T03:04:05.678Z ", "2030-01-02T03:04:05.6Z stderr F  7: \x1b[36m(Trainer pid=9)\x1b[0m ",
        "test\tRun it\t2030-01-02T03:04:05.678Z ", "[pod/train-0/main] "})
    EXPECT_EQ(answer_for(with_prefix(prefix, log)), answer) << prefix;
  EXPECT_EQ(answer_for("\xEF\xBB\xBF" + Pattern("\n").replace(log, "\r\n")), answer);
  EXPECT_EQ(answer_for(std::string(9000, '\0') + log), answer);
  std::string wide = "\xFF\xFE";
  for (const char byte : log) wide += {byte, '\0'};
  EXPECT_EQ(answer_for(wide), answer);
  EXPECT_EQ(answer_for(with_prefix("web-1  | ", traceback_of("KeyError: 1"))), "failed, a.py:7");
  EXPECT_EQ(answer_for(with_prefix("1: ", traceback_of("KeyError: 1"))), "failed, a.py:7")
      << "ctest numbers lines too";
}

TEST(Logs, MayHaveAnErrorInTheMiddleOfALine) {
  EXPECT_EQ(answer_for("\r 10%|#  | 1/10\r 20%|## | 2/10" + raised_on(2, "KeyError: 1")),
            "failed, rank 2, a.py:7");
  // The heading lies across the end of the first piece of this line.
  const Snapshot job =
      read_text(std::string((64 << 10) - 9, 'x') + traceback_of("KeyError: 1") + std::string(600'000, 'y'));
  EXPECT_EQ(answer_for(job), "failed, a.py:7");
  EXPECT_THAT(job.output.head, HasSubstr("KeyError: 1"));
  EXPECT_LT(joined(job.output).size(), 48 << 10);
}

TEST(Logs, ComeThroughAPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const os::Fd source(ends[0], "make a pipe");
  const std::string log = traceback_of("KeyError: 1");
  ASSERT_EQ(write(os::Fd(ends[1], "make a pipe").get(), log.data(), log.size()), std::ssize(log));
  const Snapshot job = read_logs({source.path()});
  EXPECT_EQ(answer_for(job), "failed, a.py:7");
  EXPECT_EQ(joined(job.output), log);
}

TEST(Logs, ThatAreNoneAreRefused) {
  EXPECT_THAT(error_from([] { read_logs({"/no/such.log"}); }), HasSubstr("/no/such.log: No such file"));
  EXPECT_THAT(error_from([] { read_logs({"/"}); }), HasSubstr("Is a directory"));
  EXPECT_THAT(error_from([] { read_logs({"/proc/self/exe"}); }), HasSubstr("not text"));
  EXPECT_THAT(error_from([] { read_text(times(50, "ab\x01\x02")); }), HasSubstr("not text"));
  EXPECT_THAT(error_from([] { read_text("\x1F\x8B\x08"); }), HasSubstr("zcat"));
}

TEST(Logs, OfHealthyJobsPass) {
  const std::string noise =
      "E0000 00:00:17.4 11 cuda_dnn.cc:1] Unable to register cuDNN factory\nRelativeError: 0.01\n"
      "corrupted size in header, skipping\n[worker] Aborted\nprobe exited with code 1\n" +
      traceback_of("OSError: try again", 3, "load") + times(9, "step\n");
  const Snapshot open = read_text(noise);
  EXPECT_EQ(answer_for(open), "passed");
  EXPECT_EQ(ending_of(open).exit_code, std::nullopt);
  EXPECT_THAT(open.notes, ElementsAre(HasSubstr("does not show how the job ended"), HasSubstr("try again")));
  EXPECT_EQ(ending_of(read_text(traceback_of("ImportError: optional") + "exit code 0\n")).exit_code, 0);
  EXPECT_EQ(answer_for(traceback_of("ImportError: optional") + "run.sh: line 3:  77 Killed      sleep 99\n" +
                       times(400, "step\n")),
            "passed");
  EXPECT_EQ(answer_for(""), "passed");
}

TEST(Logs, SayWhatTheyCouldNotRead) {
  EXPECT_THAT(read_text(R"({"log":"Traceback (most recent call last):\n  File \"a.py\""})").notes,
              testing::Contains(HasSubstr("could not be read")));
  EXPECT_THAT(read_text("mytool: error: no input\n").notes, testing::Contains(HasSubstr("no input")));
}

TEST(Logs, GiveNoLineFromTracebacksThatAreMixed) {
  EXPECT_EQ(answer_for("Traceback (most recent call last):\n  File \"/job/a.py\", line 1, in <module>\n" +
                       traceback_of("KeyError: 1") + "  File \"/job/a.py\", line 2, in f\nKeyError: 2\n"),
            "failed");
}

TEST(Logs, PutARanksOwnErrorBeforeItsConsequences) {
  const std::string full =
      raised_on(3, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1 GiB");
  EXPECT_EQ(answer_for(lost_peer_on(0) + full), "failed, rank 3, a.py:7, out-of-memory");
  EXPECT_EQ(answer_for(full + timeout_on(0) + summary_of(0, -6)),
            "crashed SIGABRT, rank 3, a.py:7, out-of-memory");
  EXPECT_EQ(answer_for(timeout_on(0) + full), "failed, no rank");
  EXPECT_EQ(answer_for(raised_on(1, "RuntimeError: one thing") + raised_on(2, "RuntimeError: another", 8)),
            "failed, no rank, a.py:7");
}

TEST(Logs, KnowARanksOwnErrorThatSoundsLikeAVictims) {
  for (const auto* error :
       {"EOFError: Ran out of input", "ConnectionResetError: [Errno 104] Connection reset by peer",
        "subprocess.CalledProcessError: Command 'ninja' returned non-zero exit status 1.",
        "torch.distributed.DistBackendError: NCCL error in: a.cpp:1, invalid usage"})
    EXPECT_EQ(answer_for(lost_peer_on(0) + raised_on(1, error)), "failed, rank 1, a.py:7") << error;
  EXPECT_EQ(answer_for(lost_peer_on(0) + "srun: Terminating StepId=7.0\n" +
                       raised_on(3, "torch.OutOfMemoryError: CUDA out of memory.")),
            "failed, rank 3, a.py:7, out-of-memory");
  const std::string barrier =
      "During handling of the above exception, another exception occurred:\nTraceback (most recent call "
      "last):\n"
      "  File \"/lib/torch/distributed/distributed_c10d.py\", line 9, in barrier\nRuntimeError: Timed out "
      "waiting 10ms\n";
  EXPECT_EQ(
      answer_for(timeout_on(0) + raised_on(1, "ValueError: bad batch") + with_prefix("[rank1]: ", barrier)),
      "failed, rank 1, a.py:7");
}

TEST(Logs, TellFarewellsFromGoingOn) {
  const std::string logged = traceback_of("KeyError: 1", 7, "main");
  EXPECT_EQ(answer_for(logged + times(9, "wandb: Synced\n2030-01-02 03:04:05,678 ERROR leaving\n")),
            "failed, a.py:7");
  EXPECT_EQ(answer_for(traceback_of("KeyError: 1") + times(400, "\tsize mismatch\n")), "failed, a.py:7");
  EXPECT_EQ(answer_for(traceback_of("KeyError: 1") + "a hook finished with exit code 0\n"), "failed, a.py:7");
  EXPECT_EQ(
      answer_for(logged + times(20, "step\n") + "*** JOB 1 ON n CANCELLED AT 10:00 DUE TO TIME LIMIT ***\n"),
      "killed SIGTERM");
  EXPECT_THAT(read_text(traceback_of("KeyError: 1") + times(99, "step\n")).notes,
              testing::Contains(HasSubstr("may have caught it")));
  EXPECT_EQ(answer_for("git returned exit code 128\ndone\n"), "passed");
  EXPECT_EQ(answer_for("INFO 01-02 03:04:05 [a.py:1] prompt: CUDA error: device-side assert triggered\n"),
            "passed");
  for (const auto* line : {"zsh: segmentation fault  ./a", "make: *** [Makefile:4: test] Segmentation fault",
                           "Process finished with exit code 139 (interrupted by signal 11: SIGSEGV)"})
    EXPECT_EQ(answer_for(line), "crashed SIGSEGV") << line;
}

TEST(Logs, BelieveAPlainExitOnlyWhereVictimsAreHeard) {
  EXPECT_EQ(answer_for(summary_of(1, 1)), "failed, no rank");
  EXPECT_EQ(answer_for(summary_of(1, -6)), "crashed SIGABRT, no rank");
  EXPECT_EQ(answer_for("step\n" + lost_peer_on(0) + summary_of(0, 1) + summary_of(1, 1)), "failed, rank 1");
  EXPECT_EQ(answer_for(lost_peer_on(0) + summary_of(0, 1) + summary_of(1, 1)), "failed, no rank")
      << "its start is cut off";
  EXPECT_EQ(answer_for("step\n" + lost_peer_on(0) + summary_of(1, 1) + summary_of(2, 1)), "failed, no rank");
  EXPECT_EQ(answer_for("Sending process 501 closing signal SIGTERM\n" + lost_peer_on(0) + summary_of(1, -9)),
            "failed, no rank, noticed at a.py:90");
}

TEST(Logs, CompareTheWatchdogsOfAllRanks) {
  const std::string two = timeout_on(0) + timeout_on(2);
  const std::string end = summary_of(2, -6);
  EXPECT_EQ(answer_for(two +
                       "[PG ID 0 PG GUID 0(default_pg) Rank 1] Received a dump signal. Last enqueued NCCL "
                       "work: 8, last completed NCCL work: 8.\n" +
                       end),
            "crashed SIGABRT, rank 1, rank-stalled");
  EXPECT_EQ(answer_for(two + timeout_on(1, "BROADCAST") +
                       "[rank1]:[E501 01:02:03.4 a.cpp:1] Stack trace of the failed collective: \n#0 save "
                       "from /job/a.py:31\n" +
                       end),
            "crashed SIGABRT, rank 1, a.py:31, rank-mismatch");
  EXPECT_EQ(answer_for(two + timeout_on(1) +
                       "terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  "
                       "Watchdog caught collective operation timeout\n"),
            "crashed SIGABRT, no rank");
  EXPECT_EQ(answer_for("step 1\n" + two + end), "crashed SIGABRT, rank 1, rank-stalled");
  EXPECT_EQ(answer_for(two + end), "crashed SIGABRT, no rank") << "its start is cut off";
  EXPECT_EQ(answer_for("step 1\nn:5:6 [0] NCCL INFO comm 0x1 rank 0 nranks 6 cudaDev 0 - Init COMPLETE\n" +
                       two + end),
            "crashed SIGABRT, no rank")
      << "a node is missing";
}

TEST(Logs, OfSeveralFilesAreOneJob) {
  const std::string fault =
      "Fatal Python error: Bus error\nCurrent thread 0x1 (most recent call first):\n  File \"/job/a.py\", "
      "line 4 in f\n";
  EXPECT_EQ(
      answer_for(read_named({{"node0.log", lost_peer_on(0)}, {"node1.log", raised_on(9, "KeyError: 1")}})),
      "failed, rank 9, a.py:7");
  EXPECT_EQ(answer_for(read_named({{"rank0.log", lost_peer_on(0)}, {"rank1.log", fault}})),
            "crashed SIGBUS, rank 1, a.py:4");
  EXPECT_EQ(answer_for(read_named({{"rank0.log", lost_peer_on(0)}, {"rank1.log", fault + lost_peer_on(8)}})),
            "crashed SIGBUS, no rank, a.py:4");
}

TEST(Logs, TieAPidToItsRank) {
  EXPECT_EQ(answer_for("n:41:9 [0] NCCL INFO comm 0x1 rank 5 nranks 8 cudaDev 0 - Init COMPLETE\n" +
                       with_prefix("(Worker pid=41) ", traceback_of("KeyError: 1"))),
            "failed, rank 5, a.py:7");
}

TEST(Logs, NameAKernelWhoseAssertionFollowsTheTraceback) {
  const Snapshot job = read_text(
      raised_on(1, "RuntimeError: CUDA error: device-side assert triggered") +
      times(64, "/src/Loss.cu:25: nll_kernel: block: [0,0,0], thread: [1,0,0] Assertion `t < n` failed.\n") +
      lost_peer_on(0));
  EXPECT_EQ(answer_for(job), "gpu_fault, rank 1");
  EXPECT_EQ(ending_of(job).kernel, "nll_kernel");
  EXPECT_EQ(where_noticed(ending_of(job), {})->line, 7);
}

TEST(Logs, OfAServerGiveTheErrorThatKilledItsEngine) {
  const auto logged = [](int pid, const std::string& error, int line) {
    return with_prefix(fmt::format("(Engine pid={}) ERROR 01-02 03:04:05 [core.py:1] ", pid),
                       traceback_of(error, line, "serve"));
  };
  const std::string requests = times(30, "(Server pid=1) INFO: 200 OK\n");
  EXPECT_EQ(answer_for(logged(1, "ValueError: too long", 3) + requests + logged(2, "KeyError: 1", 5) +
                       logged(1, "vllm.EngineDeadError: see above", 9) + requests),
            "failed, a.py:5");
}

TEST(Logs, BlameMemoryForAKillOnlyOnEvidence) {
  const std::string killed =
      traceback_of("RuntimeError: DataLoader worker (pid 77) is killed by signal: Killed. ");
  const auto kernels = [](int pid) {
    return fmt::format("[ 12.000001] Out of memory: Killed process {} (python) total-vm:9kB\n", pid);
  };
  const std::string answer = "killed SIGKILL, noticed at a.py:7";
  EXPECT_EQ(answer_for(killed + kernels(78)), answer);
  for (const auto& evidence :
       Strings{kernels(77), "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0.\n",
               "    Reason:   OOMKilled\n"})
    EXPECT_EQ(answer_for(killed + evidence), answer + ", out-of-memory");
  EXPECT_EQ(answer_for("(raylet) A worker died or was killed while executing a task. (1) The process is "
                       "killed by SIGKILL by OOM killer\n"),
            "failed");
}

TEST(Logs, UseTheKernelsLinesOnlyWhereTheyAreAllThatThereIs) {
  const std::string fault =
      "[ 12.000001] viewer[77]: segfault at 8 ip 01 sp 02 error 4 in libx.so[1000+20]\n";
  EXPECT_EQ(answer_for(fault), "crashed SIGSEGV");
  EXPECT_EQ(answer_for("[ 13.000001] NVRM: Xid (PCI:0000:01:00): 79, pid=5, GPU has fallen off the bus.\n"),
            "gpu_fault");
  const Snapshot job = read_named({{"job.log", times(9, "step\n")}, {"dmesg.txt", fault}});
  EXPECT_EQ(answer_for(job), "passed");
  EXPECT_THAT(job.notes, testing::Contains(HasSubstr("viewer[77]")));
}

TEST(Logs, KeepARareReportInAFloodOfOthers) {
  const std::string flood = times(5000, "CUDA error checks are off " + std::string(1900, '.') + "\n");
  const Snapshot job = read_text(flood + raised_on(1, "KeyError: 1") + flood);
  EXPECT_EQ(answer_for(job), "failed, rank 1, a.py:7");
  EXPECT_THAT(job.notes, testing::Contains(HasSubstr("too many reports")));
}

TEST(Logs, HaveTheirRanksStoredAndReported) {
  const auto ending = from_text<Ending>(to_text(ending_of(read_text(sample_log("torchrun_stuck_loader")))));
  Arm arm{.groups = {{Role::other, 1, 1, ending}}};
  arm.tally.add(ending.outcome, ending.signal, Role::other);
  const auto failure = nlohmann::json::parse(result_json(arm, 0.95).dump()).at("failures").at(0);
  EXPECT_EQ(failure.at("ranks").dump(), "[1]");
  EXPECT_EQ(failure.at("observed"), "log");
  EXPECT_THAT(failure.at("cause").at("explanation").get<std::string>(),
              HasSubstr("ranks 0 and 2 in a collective at train.py:36"));
  EXPECT_THAT(doc::to_terminal(group_items(arm, 0.95, Detail::full)),
              HasSubstr("Rank: The others waited for rank 1."));
}

}  // namespace
}  // namespace crashrate::logs
