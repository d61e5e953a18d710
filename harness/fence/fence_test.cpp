#include <csignal>
#include <cstring>

#include "execute/local_slots.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/proc.h"
#include "testing/fenced_sandbox.h"

namespace crashrate {
namespace {

/// Single trials of a Python program.
class FencedTrials : public FencedSandbox {
 protected:
  TrialRecord trial(const std::string& program, FencePlan plan = {}, bool is_traced = true) const {
    plan.kind = GetParam();
    plan.project = {folder()};
    const auto script = write(".program/main.py", program);
    const std::string prefix = os::variable("CRASHRATE_TEST_ENVIRONMENT");
    Launch launch{.command = {prefix.empty() ? "python3" : prefix + "/bin/python3", script},
                  .environment = variables(),
                  .directory = folder(),
                  .options = {.trace = is_traced, .timeout = Seconds(300)},
                  .fence = plan};
    LocalSlots slots(1);
    slots.start({1, 0, 1, 1}, std::make_shared<const Launch>(launch));
    std::vector<TrialRecord> finished;
    while (finished.empty()) finished = slots.wait(Seconds(1));
    return finished.front();
  }

  [[nodiscard]] std::string output_of(const std::string& program, const FencePlan& plan = {}) const {
    const TrialRecord record = trial(program, plan);
    EXPECT_EQ(record.ending.outcome, Outcome::passed) << joined(record.output);
    return joined(record.output);
  }

  /// Every name under the folder, with its content, mode and time.
  [[nodiscard]] std::string state_of(const std::string& name) const {
    return execute(
               {"sh", "-c", "find \"$0\" -printf '%p %y %m %T@ %l\\n' -type f -exec cat {} \\; | sort", name})
        .out;
  }

  [[nodiscard]] static Strings refused(const TrialRecord& record) {
    Strings targets;
    for (const auto& refusal : record.refusals) targets.push_back(refusal.target);
    return targets;
  }
};
BEHIND_BOTH_FENCES(FencedTrials);

constexpr auto random_file_calls = R"(
import os, random, shutil, stat

def write(path, mode, text):
    with open(path, mode) as file:
        file.write(text)

def by_descriptor(path):
    file = os.open(path, os.O_RDONLY)
    os.fchmod(file, 0o750)
    os.close(file)

def look(path):
    info = os.lstat(path)
    return stat.S_IFMT(info.st_mode), stat.S_ISREG(info.st_mode) and (info.st_mode, info.st_size)

for seed in range(12):
    draw = random.Random(seed)
    name = lambda: "/".join([f"tree/{seed}", *draw.choices("abcdef", k=draw.choice([1, 1, 2, 2, 3]))])
    calls = [
        lambda a, b: write(a, "w", b), lambda a, b: write(a, "a", b), lambda a, b: write(a, "r+", "x"),
        lambda a, b: write(a, "x", b), lambda a, b: open(a).read(), lambda a, b: sorted(os.listdir(a)),
        lambda a, b: os.mkdir(a), lambda a, b: os.rmdir(a), lambda a, b: os.remove(a), lambda a, b: look(a),
        lambda a, b: os.path.isfile(a) and os.replace(a, b), lambda a, b: os.symlink(b[-1], a),
        lambda a, b: os.readlink(a), lambda a, b: os.truncate(a, 2), lambda a, b: os.path.exists(a + "/../" + b[-1]),
        lambda a, b: os.path.isfile(a) and os.chmod(a, 0o700), lambda a, b: os.path.isfile(a) and by_descriptor(a),
        lambda a, b: os.path.islink(a) or shutil.rmtree(a), lambda a, b: os.path.isfile(a) and os.utime(a, (5, 5)),
    ]
    for step in range(150):
        which, a, b = draw.randrange(len(calls)), name(), name()
        try:
            result = calls[which](a, b)
        except OSError as error:
            result = error.errno
        if result not in (2, 20, False):
            print(seed, which, a[5:], b[5:], result)
    print([(top, sorted(files)) for top, _, files in sorted(os.walk(f"tree/{seed}"))])
)";

TEST_P(FencedTrials, ReplaceAFolderOrSayThatTheFenceRefused) {
  write("old/file", "");
  const TrialRecord record = trial("import os, shutil; shutil.rmtree('old'); os.mkdir('old')");
  EXPECT_EQ(refused(record),
            record.ending.outcome == Outcome::passed ? Strings{} : Strings{folder() / "old"});
  EXPECT_TRUE(fs::exists(folder() / "old/file"));
}

TEST_P(FencedTrials, SeeTheirOwnChangesAsWithoutAFenceAndLeaveNone) {
  if (GetParam() == FenceKind::namespaces && strverscmp(os::kernel_release().c_str(), "Linux 6.6") < 0)
    GTEST_SKIP() << "overlays in memory cannot remove a folder before Linux 6.6";
  for (int seed = 0; seed < 12; ++seed) {
    for (const char* name : {"a/a", "a/b/c", "a/d", "b/a/a", "b/e", "c", "d"})
      write(fmt::format("tree/{}/{}", seed, name), name);
    fs::create_symlink("a", folder() / fmt::format("tree/{}/e", seed));
  }
  const std::string before = state_of("tree");
  const std::string fenced = output_of(random_file_calls);
  EXPECT_EQ(state_of("tree"), before);
  EXPECT_EQ(output_of(random_file_calls), fenced) << "a trial saw the last one's changes";
  EXPECT_EQ(fenced, execute({"python3", ".program/main.py"}).out);
  EXPECT_NE(state_of("tree"), before);
}

TEST_P(FencedTrials, CanUseSqliteTemporaryFoldersAndSharedMemory) {
  execute({"python3", "-c",
           "import sqlite3; sqlite3.connect('a.db').executescript('pragma journal_mode = wal; create table "
           "t(x); insert into t values (1)')"});
  const std::string database = os::read_file(folder() / "a.db");
  EXPECT_EQ(output_of(R"(
import multiprocessing, os, shutil, sqlite3, subprocess, tempfile
from multiprocessing import shared_memory

if __name__ == "__main__":
    with sqlite3.connect("a.db") as database:
        database.execute("insert into t values (2) ")
    print(sqlite3.connect("a.db").execute("select sum(x) from t").fetchone()[0], end=" ")
    memory = shared_memory.SharedMemory(create=True, size=8)
    memory.buf[0] = 7
    again = shared_memory.SharedMemory(memory.name)
    print(again.buf[0], end=" ")
    memory.unlink()
    with multiprocessing.get_context("spawn").Pool(1) as pool, multiprocessing.Manager() as manager:
        print(pool.map(abs, [-4]), manager.list([5]), end=" ")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copy("/bin/echo", "echo")
        print(subprocess.check_output(["./echo", "ran"], text=True), end="")
)"),
            "3 7 [4] [5] ran\n");
  EXPECT_EQ(os::read_file(folder() / "a.db"), database);
}

constexpr auto socket_helpers = R"(
import os, socket, sys
def addresses(stem, port=0):
    return [(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", port)), (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", port)),
            (socket.AF_UNIX, socket.SOCK_STREAM, stem + ".sock"), (socket.AF_UNIX, socket.SOCK_STREAM, "\0" + os.getcwd() + stem)]
def serve(family, kind, address):
    server = socket.socket(family, kind)
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen()
    return server
def reaches(family, kind, address):
    client = socket.socket(family, kind)
    try:
        client.connect(address) if kind == socket.SOCK_STREAM else client.sendmsg([b"x"], [], 0, address)
    except OSError:
        return False
    return True
)";

TEST_P(FencedTrials, ReachTheirOwnServersAndNoOthersUnlessThatIsAllowed) {
  write("service.py", socket_helpers + std::string(R"(
servers = [serve(*one) for one in addresses("real")]
open("ready", "w").write(f"{servers[0].getsockname()[1]} {servers[1].getsockname()[1]}")
open("end").read()
)"));
  make_fifo("ready");
  make_fifo("end");
  Running service({"python3", "service.py"}, variables(), folder());
  const Strings ports = split(lines_of("ready").at(0), " ");
  const std::string program = socket_helpers + fmt::format(R"(
own = [(one, serve(*one)) for one in addresses("own")]
print([reaches(family, kind, address if family == socket.AF_UNIX else server.getsockname()) for (family, kind, address), server in own])
real = addresses("real", {})
real[1] = addresses("real", {})[1]
print([reaches(*one) for one in real])
)",
                                                           ports[0], ports[1]);
  const TrialRecord fenced = trial(program);
  EXPECT_EQ(joined(fenced.output), "[True, True, True, True]\n[False, False, False, False]\n");
  EXPECT_THAT(refused(fenced), ElementsAre("127.0.0.1:" + ports[0], "127.0.0.1:" + ports[1],
                                           folder() / "real.sock", "@" + folder().string() + "real"));
  EXPECT_EQ(output_of(program, {.allows_network = true}),
            "[True, True, True, True]\n[True, True, True, True]\n");
  EXPECT_FALSE(fs::exists(folder() / "own.sock"));
  os::write_file(folder() / "end", "");
  service.finish();
}

TEST_P(FencedTrials, SignalOnlyTheirOwnProcesses) {
  Running bystander({"sleep", "600"}, variables(), folder());
  const TrialRecord record = trial(fmt::format(R"(
import os, signal, subprocess
for send in (os.kill, os.killpg, lambda pid, number: signal.pidfd_send_signal(os.pidfd_open(pid), number)):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    send(child.pid, signal.SIGTERM)
    try:
        send({}, signal.SIGTERM)
    except PermissionError:
        print(child.wait())
)",
                                               bystander.pid()),
                                   {}, false);
  EXPECT_EQ(joined(record.output), "-15\n-15\n-15\n");
  EXPECT_THAT(refused(record), testing::Contains(fmt::format("sleep (pid {})", bystander.pid())));
  kill(bystander.pid(), SIGKILL);
  EXPECT_EQ(bystander.finish().code, 128 + SIGKILL);
}

TEST_P(FencedTrials, ReallyChangeOnlyWhatIsAllowedAndNeverAnotherProcessOrAPipe) {
  write("open/old", "");
  make_fifo("pipe");
  os::Fd reader = os::try_open(folder() / "pipe");
  const std::string name = os::proc::name(getpid());
  const TrialRecord record = trial(fmt::format(R"(
import contextlib, os
os.rename("open/old", "open/new")
open("other", "w").close()
open("/proc/self/comm", "w").write("own")
for path in ("/proc/{}/comm", "pipe"):
    with contextlib.suppress(OSError):
        os.write(os.open(path, os.O_WRONLY | os.O_NONBLOCK), b"taken")
)",
                                               getpid()),
                                   {.writable = {folder() / "open"}});
  EXPECT_EQ(record.ending.outcome, Outcome::passed) << joined(record.output);
  EXPECT_TRUE(fs::exists(folder() / "open/new"));
  EXPECT_FALSE(fs::exists(folder() / "other"));
  EXPECT_EQ(os::proc::name(getpid()), name);
  EXPECT_THAT(refused(record), testing::Contains(fmt::format("/proc/{}/comm", getpid())));
  EXPECT_EQ(os::read_available(reader), "");
}

TEST_P(FencedTrials, CrashWithTheStackOfALibraryThatOnlyTheyHave) {
  write("lib.c", "int step(int* at) { return *at; }");
  const Ending ending = trial(R"(
import ctypes, os
os.system("cc -shared -fPIC lib.c -o libstep.so")
ctypes.CDLL("./libstep.so").step(None)
)")
                            .ending;
  ASSERT_NE(culprit_of(ending), nullptr);
  EXPECT_EQ(culprit_of(ending)->frames.front().function, "step");
  EXPECT_EQ(ending.observed, Observed::signal);
  EXPECT_FALSE(fs::exists(folder() / "libstep.so"));
}

TEST_P(FencedTrials, NeverSeeACallFailBecauseASignalCameAsItWaited) {
  EXPECT_EQ(output_of(R"(
import ctypes, os, signal
libc = ctypes.CDLL(None)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
print(sum(libc.close(libc.open(b"/dev/null", 0)) for _ in range(3000)))
signal.setitimer(signal.ITIMER_REAL, 0)
)"),
            "0\n");
}

TEST_P(FencedTrials, RunTorchsLoaderWorkersAndGloo) {
  if (!use_torch()) GTEST_SKIP() << "torch is not installed";
  EXPECT_THAT(output_of(R"(
import os, socket, torch, torch.distributed as ranks
from torch.utils.data import DataLoader
total = sum(DataLoader(torch.arange(8), num_workers=2))
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
child = os.fork()
ranks.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=int(child == 0), world_size=2)
ranks.all_reduce(total)
ranks.destroy_process_group()
if child:
    os.wait()
    print("total", total.item())
)"),
              HasSubstr("total 56"));
}

TEST_P(FencedTrials, RunKernelsOnAGpu) {
  if (!fs::exists("/dev/nvidiactl")) GTEST_SKIP() << "there is no GPU";
  for (const auto& [name, value] : os::current_variables()) set_variable(name, value);
  EXPECT_THAT(output_of(R"(
import torch
ones = torch.ones(1, 1, 8, 8, device="cuda")
print("sums", torch.conv2d(ones, ones).item(), torch.fft.fft2(ones).real.sum().item(), (ones @ ones).sum().item())
)"),
              HasSubstr("sums 64.0 64.0 512.0"));
}

}  // namespace
}  // namespace crashrate
