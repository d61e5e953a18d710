#include <csignal>

#include "store/store.h"
#include "testing/slurm_sandbox.h"

namespace crashrate {
namespace {

using nlohmann::json;

/// The line of ranks_job.py that ends with this comment.
int line_of(const std::string& comment) {
  const std::string text = os::read_file(victim_path("ranks_job.py"));
  return 1 + static_cast<int>(std::ranges::count(text.substr(0, text.find("  # " + comment + "\n")), '\n'));
}

json first_group(const Reply& reply) {
  return reply.result()["signatures"].at(0);
}

/// Real DistributedDataParallel jobs on gloo.
class RealRanks : public Sandbox {
 protected:
  void SetUp() override {
    if (!use_torch()) GTEST_SKIP() << "torch is not installed";
  }

  Reply run_job(const Strings& words, const Strings& launcher = {"python3"}) {
    return run(
        concat({{"-n", "1", "--timeout", "10m", "--"}, launcher, {victim_path("ranks_job.py")}, words}));
  }
};

class RealMistakes : public RealRanks,
                     public testing::WithParamInterface<std::pair<const char*, const char*>> {};

TEST_P(RealMistakes, NameTheirRankAndLine) {
  const auto& [mistake, words] = GetParam();
  const Reply reply = run_job({mistake, "2", "3"});
  const json result = reply.result();
  const json group = result[result["signatures"].empty() ? "failures" : "signatures"].at(0);
  EXPECT_EQ(group["ranks"], json({2})) << reply.err;
  EXPECT_EQ(group["location"]["line"], line_of(mistake));
  EXPECT_THAT(crashrate({"show"}).words(), HasSubstr(words));
}

INSTANTIATE_TEST_SUITE_P(OfOneRank, RealMistakes,
                         testing::Values(std::pair("skip", "skipped a collective"),
                                         std::pair("extra", "rank 2 in collective 13 (barrier)"),
                                         std::pair("sizes", "300 x Float"), std::pair("raise", "a bad batch"),
                                         std::pair("segv", "SIGSEGV"),
                                         std::pair("kill", "rank 2 got SIGKILL")),
                         [](const auto& one) { return one.param.first; });

TEST_F(RealRanks, AStuckLoaderIsNamedThoughTorchrunBlamesAnother) {
  const json failure = run_job({"loader", "1", "3"},
                               {"torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=3"})
                           .result()["failures"]
                           .at(0);
  EXPECT_EQ(failure["ranks"], json({1}));
  EXPECT_EQ(failure["location"]["line"], line_of("loader"));
  write("job.log", output_of_trial());
  const json logged = crashrate({"inspect", "--json", "-", "job.log"}).result()["failures"].at(0);
  EXPECT_THAT(logged["ranks"], testing::AnyOf(json({1}), json::array()));
}

TEST_F(RealRanks, ASlowRankPasses) {
  const Reply reply = run_job({"slow"});
  EXPECT_EQ(reply.code, 0) << reply.err;
  EXPECT_EQ(reply.result()["outcomes"]["passed"], 1);
}

class RanksOnSlurm : public SlurmSandbox {};

TEST_F(RanksOnSlurm, EachNodesWatchIsJoined) {
  if (!use_torch()) GTEST_SKIP() << "torch is not installed";
  write("task", R"(RANK=$SLURM_PROCID WORLD_SIZE=2 MEETING=meeting exec python3 "$1" raise 1)");
  const Reply job = execute(
      {"srun", "--nodes=2", program_path(), "watch", "--", "sh", "task", victim_path("ranks_job.py")});
  EXPECT_EQ(job.code, 1) << job.err;
  // Whichever node is asked, the answer is the job's.
  const auto runs = Store::open(folder() / ".crashrate").runs();
  ASSERT_EQ(runs.size(), 2) << job.err;
  for (const auto& one : runs) {
    const json failure = crashrate({"show", one.id, "--json", "-"}).result()["failures"].at(0);
    EXPECT_EQ(failure["ranks"], json({1}));
    EXPECT_EQ(failure["location"]["line"], line_of("raise"));
  }
  EXPECT_THAT(crashrate({"show"}).words(), HasSubstr("joins 2 runs of one job, on 2 nodes"));
}

/// Ranks that only look like torch's, which start at once.
class ModelRanks : public Sandbox {
 protected:
  ModelRanks() {
    write("site-packages/torch/distributed/distributed_c10d.py",
          "import os\ndef all_reduce():\n    os.read(os.pipe()[0], 1)\n");
    set_variable("PYTHONPATH", folder() / "site-packages/torch/distributed");
    write("train.py", R"(import os, distributed_c10d as dist
if os.environ["RANK"] == os.environ["ODD"]:
    os.read(os.pipe()[0], 1)
dist.all_reduce()
)");
    write("launch", "for rank; do RANK=$rank python3 train.py & done; wait");
    set_variable("WORLD_SIZE", "4");
  }

  /// Until each node has stored its stall.
  void watch_nodes(const std::map<std::string, Strings>& ranks_by_node) {
    for (const auto& [node, ranks] : ranks_by_node) {
      set_variable("SLURMD_NODENAME", node);
      Running job = start(concat(
          {{"watch", "--job", "one", "--stall", "1s", "--store", "nodes/" + node, "--", "sh", "launch"},
           ranks}));
      wait_until([&] { return contains(crashrate({"show", "--store", "nodes/" + node}).out, "all_reduce"); });
      kill(-job.pid(), SIGTERM);
      job.finish();
    }
  }
};

TEST_F(ModelRanks, TheSameMistakeOnAnotherRankIsTheSameBug) {
  write("train.py",
        "import ctypes, os\nif os.environ['RANK'] == os.environ['CRASHRATE_TRIAL']: ctypes.string_at(0)\n");
  const json groups = run({"-n", "2", "--", "sh", "launch", "0", "1", "2", "3"}).result()["signatures"];
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0]["count"], 2);
}

TEST_F(ModelRanks, NodesAreJoinedAndAMissingOneIsNamed) {
  set_variable("ODD", "3");
  set_variable("SLURM_STEP_NODELIST", "gpu[08-09]");
  watch_nodes({{"gpu08", {"0", "1"}}});
  const Reply half = crashrate({"inspect", "--json", "-", "nodes"});
  EXPECT_EQ(first_group(half)["ranks"], json::array());
  EXPECT_THAT(crashrate({"inspect", "nodes"}).words(),
              HasSubstr("no snapshot of ranks 2 and 3, and none from gpu09"));

  watch_nodes({{"gpu09", {"2", "3"}}});
  const json whole = first_group(crashrate({"inspect", "--json", "-", "nodes"}));
  EXPECT_EQ(whole["ranks"], json({3}));
  EXPECT_EQ(whole["location"]["line"], 3);
  EXPECT_EQ(whole["places"][0]["ranks"], json({0, 1, 2}));
  EXPECT_EQ(whole["places"][0]["waiting_in"], "all_reduce");
  EXPECT_THAT(crashrate({"report", "--format", "html"}).out, HasSubstr("<svg"));
}

TEST_F(ModelRanks, AnEarlierJobAtTheSameAddressIsNotJoined) {
  write("train.py", "import ctypes\nctypes.string_at(0)\n");
  set_variable("MASTER_ADDR", "127.0.0.1");
  for (const char* rank : {"0", "1"}) {
    set_variable("RANK", rank);
    crashrate({"watch", "--", "python3", "train.py"});
  }
  EXPECT_EQ(first_group(crashrate({"show", "--json", "-"}))["ranks"], json({1}));
}

TEST_F(ModelRanks, AFailureBeforeARestartIsNotTheAnswer) {
  write("train.py", "import os, sys\nif os.environ['RANK'] == os.environ['ODD']: sys.exit(9)\n");
  write("restarts",
        "echo '[rank0]: Traceback (most recent call last):\n[rank0]:   File \"a.py\", line 1, in "
        "<module>\n[rank0]: OSError: flaky'\n"
        "ODD=0 sh launch 0 1 2 3; ODD=2 sh launch 0 1 2 3; exit 1");
  EXPECT_EQ(run({"-n", "1", "--", "sh", "restarts"}).result()["failures"].at(0)["ranks"], json({2}));
}

TEST_F(ModelRanks, ALateRankIsLateWithItsFilesAndNoOtherIs) {
  // Only the lever can make it take this long.
  write("train.py", R"(import os, time
began = time.monotonic()
open("file" + os.environ["RANK"], "w").write("")
open("took" + os.environ["RANK"], "w").write(str(time.monotonic() - began >= 0.3))
)");
  EXPECT_EQ(run({"-n", "1", "--provoke", "late-rank,rank=1", "--", "sh", "launch", "1", "2"}).code, 0);
  EXPECT_THAT(lines_of("took1"), ElementsAre("True"));
  EXPECT_THAT(crashrate({"run", "--provoke", "hold,rank=1", "--", "true"}).err,
              HasSubstr("goes with late-rank"));
}

TEST_F(ModelRanks, APickleIsNeverObeyed) {
  execute({"python3", "-c", R"(import os, pickle
class Trap:
    def __reduce__(self): return os.mkdir, ("sprung",)
pickle.dump({"version": "2.10", "entries": [Trap()]}, open("trace_0", "wb")))"});
  const Reply reply = crashrate({"inspect", "trace_0"});
  EXPECT_EQ(reply.code, 2);
  EXPECT_THAT(reply.words(), HasSubstr("more than plain data"));
  EXPECT_FALSE(fs::exists(folder() / "sprung"));
}

TEST_F(ModelRanks, DumpsGiveTheRankAndLineInEveryPickleProtocol) {
  write("dump.py", R"(import pickle
def entry(number, size):
    return dict(profiling_name="nccl:all_reduce", process_group=("0", "default_pg"), collective_seq_id=number,
                is_p2p=False, retired=number < 3, input_sizes=[[size, 2]], input_dtypes=["Float"],
                frames=[dict(name="step", filename="/home/someone/train.py", line=size)])
for rank in range(4):
    entries = [entry(1, 8), entry(2, 8), entry(3, 300 if rank == 2 else 8)]
    with open(f"dumps/trace_{rank}", "wb") as file:
        pickle.dump(dict(version="2.10", entries=entries), file, 2 + rank)
)");
  fs::create_directory(folder() / "dumps");
  execute({"python3", "dump.py"});
  const json group = first_group(crashrate({"inspect", "--json", "-", "dumps"}));
  EXPECT_EQ(group["ranks"], json({2}));
  EXPECT_EQ(group["location"]["line"], 300);
  EXPECT_EQ(group["cause"]["kind"], "rank-mismatch");
  write("dumps/trace_1", os::read_file(folder() / "dumps/trace_1").substr(0, 90));
  EXPECT_THAT(crashrate({"inspect", "dumps"}).words(), testing::ContainsRegex("trace_1 .* cut short"));
}

}  // namespace
}  // namespace crashrate
