#include "testing/scenes.h"

namespace crashrate {
namespace {

class Causes : public Sandbox {
 protected:
  /// With CRASHRATE_SAVE_SNAPSHOTS set to the folder harness/explain/snapshots, it also takes the snapshot
  /// anew.
  nlohmann::json play(const std::string& name, const Strings& command) const {
    const auto scenes = all_scenes();
    const Scene scene = scenes.at(std::ranges::find(scenes, name, &Scene::name) - scenes.begin());
    const Seconds hang(contains(command.front(), "python") ? 4 : 2);
    const Seconds timeout = scene.outcome == Outcome::hung ? hang : Seconds(60);
    if (const fs::path saved = os::variable("CRASHRATE_SAVE_SNAPSHOTS"); !saved.empty())
      save_snapshot({.command = command, .variables = variables(), .directory = folder(), .trace = true},
                    timeout, saved / (name + ".json"));
    auto result = run(concat({{"-n", "1", "--timeout", format_duration(timeout), "--"}, command})).result();
    expect_as_in(scene, result);
    return result;
  }

  static Strings python_calling(const std::string& function) {
    return {"python3", "-c", "import ctypes, sys; ctypes.PyDLL(sys.argv[1])." + function + "()",
            victim_path("libpython_user.so")};
  }

  std::string library(const fs::path& file, const std::string& code, const Strings& flags = {}) const {
    const std::string path = write(file, "");
    EXPECT_EQ(
        execute(concat({{"c++", "-w", "-shared", "-fPIC", write("code.cpp", code), "-o", path}, flags})).err,
        "");
    return path;
  }
};

class NativeCause : public Causes, public testing::WithParamInterface<Scene> {};

TEST_P(NativeCause, IsGivenOnlyOnEvidence) {
  play(GetParam().name, {victim_path("mistakes"), GetParam().name});
}

INSTANTIATE_TEST_SUITE_P(Each, NativeCause, testing::ValuesIn(native_scenes));

TEST_F(Causes, AFullFileSystemIsNoFileCutShort) {
  const Strings on_small_disk{
      "unshare", "-rm", "sh", "-c", R"(mkdir -p d && mount -t tmpfs -o size=8k none d && cd d && exec "$@")",
      "sh"};
  if (execute(concat({on_small_disk, {"true"}})).code != 0) GTEST_SKIP() << "a tmpfs cannot be mounted here";
  play("full-disk", concat({on_small_disk, {victim_path("mistakes"), "fill-file"}}));
}

TEST_F(Causes, PythonsExitIsBlamedOnlyWherePythonIsCalled) {
  for (const char* name : {"take_gil_late", "release_gil_late", "release_gil_not_taken", "fault_late",
                           "call_python_in_destructor", "fault_in_destructor"})
    play(name, python_calling(name));
}

TEST_F(Causes, NothingIsDestroyedWhilePythonRunsItsAtexitFunctions) {
  write("early.py", R"(import atexit, ctypes, sys, time
atexit.register(time.sleep, 60)
atexit.register(ctypes.CDLL(sys.argv[1]).fault_once_main_sleeps)
)");
  play("fault-in-atexit", {"python3", "early.py", victim_path("libpython_user.so")});
}

TEST_F(Causes, CudaRefusesAForkOnlyInAnErrorOfItsOwn) {
  const Strings raising{"python3", "-c", "import sys; raise RuntimeError(sys.argv[1])"};
  play("cuda-after-fork", concat({raising, {"Cannot re-initialize CUDA in forked subprocess."}}));
  play("cuda-after-fork-quoted",
       concat({raising, {"expected 'Cannot re-initialize CUDA in forked subprocess'"}}));
}

TEST_F(Causes, ADaemonThreadCanKeepAFileThatPythonMustFlush) {
  write("printer.py", R"(import atexit, os, select, sys, threading
unread, end = os.pipe()
sys.stdout = open(end, "w")
late = threading.Event()
threading.Thread(target=lambda: (late.wait(), print("x" * 2**20)), daemon=True).start()
atexit.register(lambda: (late.set(), select.select([unread], [], [])))
)");
  play("file-busy-at-exit", {"python3", "printer.py"});
}

TEST_F(Causes, ALockAndTheGilCanDeadlock) {
  play("cross_lock_and_gil", python_calling("cross_lock_and_gil"));
}

TEST_F(Causes, AHangIsBlamedOnWhatTheOthersWaitFor) {
  const std::string waits = library("libwaits.so", R"(#include <pthread.h>
#include <unistd.h>
extern "C" {
void* spin(void*) { for (volatile int turns = 0;;) turns = turns + 1; }
void* doze(void*) { for (;;) sleep(99); }
void join_pool() { pthread_t one; pthread_create(&one, 0, spin, 0); pthread_join(one, 0); }
})");
  const auto in_thread = [&](const std::string& call) {
    return Strings{"python3", "-c",
                   "from ctypes import *; import sys, threading\nt = threading.Thread(target=lambda: " +
                       call + "); t.start(); t.join()",
                   waits};
  };
  play("shell-waits", {"sh", "-c", "\"$0\" fork-sleep; true", victim_path("mistakes")});
  play("join-spinner", in_thread("CDLL(sys.argv[1]).spin(0)"));
  play("join-sleeper", in_thread("CDLL(sys.argv[1]).doze(0)"));
  play("join-pool", {"python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).join_pool()", waits});
  play("gil-held", in_thread("PyDLL(sys.argv[1]).doze(0)"));
  play("python-relock",
       in_thread("[CDLL(None).pthread_mutex_lock(m) for m in [create_string_buffer(64)] * 2]"));
}

TEST_F(Causes, OneLargeFrameIsNoRecursion) {
  const std::string large =
      library("liblarge.so", "extern \"C\" void fill() { volatile char all[64 << 20]; all[0] = 1; }");
  play("large-frame",
       {"sh", "-c", "ulimit -s 8192; exec \"$@\"", "sh", victim_path(), "load", large, "call", "fill"});
}

TEST_F(Causes, APythonHangIsNamedByItsStuckThread) {
  if (!os::find_program("py-spy", variables())) GTEST_SKIP() << "py-spy is not on the PATH";
  write("locks.py", R"(import threading
a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
def take(one, other):
    with one:
        both.wait()
        other.acquire()
threading.Thread(target=take, args=(a, b)).start()
threading.Thread(target=take, args=(b, a)).start()
)");
  play("python-locks", {"python3", "locks.py"});
  play("python-event", {"python3", "-c", "import threading; threading.Event().wait()"});

  write("pool.py", R"(import concurrent.futures, multiprocessing, time
pool = concurrent.futures.ThreadPoolExecutor(1)
pool.submit(int).result()
time.sleep(0.1)
def work():
    pool.submit(int).result()
multiprocessing.get_context("fork").Pool(1).apply(work)
)");
  play("python-pool-after-fork", {"python3", "pool.py"});

  write("future.py", R"(import concurrent.futures, os, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
os.wait() if os.fork() else concurrent.futures.Future().result()
)");
  play("python-own-future", {"python3", "future.py"});

  write("slow.py",
        "import multiprocessing, time\ndef work():\n    "
        "time.sleep(99)\nmultiprocessing.get_context('fork').Pool(1).apply(work)\n");
  play("python-slow-task", {"python3", "slow.py"});
}

TEST_F(Causes, ARustPanicIsNamedHoweverItEnds) {
  if (!os::find_program("rustc", variables())) GTEST_SKIP() << "rustc is not on the PATH";
  write("a.rs", "fn main() { let v: Vec<u8> = Vec::new(); println!(\"{}\", v[std::env::args().count()]); }");
  // rustup finds its compiler through the real home folder.
  for (const char* mode : {"abort", "unwind"}) {
    Running compiler({"rustc", "a.rs", "-C", fmt::format("panic={}", mode), "-o", mode},
                     os::current_variables(), folder());
    ASSERT_EQ(compiler.finish().code, 0);
  }
  play("rust-abort", {"./abort"});
  play("rust-unwind", {"./unwind"});
}

TEST_F(Causes, ACallIntoTheWrongCopyIsASymbolClash) {
  for (const char* name : {"fragile_open_and_use", "fragile_crash"})
    play(name, {victim_path(), "load-global", victim_path("libfragile1.so"), "load",
                victim_path("libfragile2.so"), "call", name});
}

TEST_F(Causes, ALibraryThatDiesAsItSetsItselfUpWithAnothersCodeIsASymbolClash) {
  const std::string first = library("libfirst.so", "namespace kit { int* table() { return nullptr; } }");
  const auto play_with = [&](const std::string& name, const std::string& start) {
    const std::string second =
        library("libsecond.so",
                "namespace kit { int one; int* table() { return &one; } int use() { return *table(); } }\n"
                "namespace other { int use() { kit::table(); return *(volatile int*)0; } }\n"
                "extern \"C\" int later() { return kit::use(); }\nint begun = " +
                    start + ";");
    play(name, {victim_path(), "load-global", first, "load", second, "call", "later"});
  };
  play_with("set-up-with-other-copy", "kit::use()");
  play_with("set-up-with-own-fault", "other::use()");
  play_with("fault-after-set-up", "0");
}

TEST_F(Causes, TwoAllocatorsClashOnlyIfTheirHeapsDiffer) {
  const std::string taker =
      library("libtaker.so", "extern \"C\" void take(char* p, char* q) { delete p; delete q; }");
  const auto play_with = [&](const std::string& name, const std::string& allocate) {
    const std::string code =
        "#include <cstdlib>\nalignas(16) char heap[256];\nvoid* operator new(unsigned long n) { return " +
        allocate + "; }\n";
    const std::string heap = library("libheap.so", code);
    // As with RTLD_DEEPBIND, its own dependency comes before the program's.
    const std::string maker =
        library("libmaker.so",
                "extern \"C\" { void take(char*, char*); void make() { char* p = new char; take(p, p); } }",
                {heap, taker});
    play(name,
         {"python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]); ctypes.CDLL(sys.argv[2]).make()",
          taker, maker});
  };
  play_with("two-heaps", "heap + 64");
  play_with("one-heap", "malloc(n)");
}

/// The Python of Debian and Ubuntu is such a program.
TEST_F(Causes, AProgramAtAFixedAddressThatPointsToFreeHasNoAllocatorOfItsOwn) {
  const std::string source =
      write("fixed.c",
            "#include <stdlib.h>\nint main() { void* (*volatile make)(size_t) = malloc; "
            "void (*volatile take)(void*) = free; void* p = make(8); take(p); take(p); }");
  const std::string program = folder() / "fixed";
  ASSERT_EQ(execute({"cc", "-fno-pie", "-no-pie", source, "-o", program}).code, 0);
  EXPECT_THAT(play("fixed-address", {program})["findings"], IsEmpty());
}

/// The libraries are models, with the texts and layout by which the real ones are known.
TEST_F(Causes, AnExtensionForNumPy1IsBlamedOnlyUnderNumPy2) {
  const auto play_with = [&](const std::string& name, const std::string& core, const std::string& texts) {
    const std::string numpy = library("site-packages/numpy/" + core + "/_multiarray_umath.so", "");
    const std::string extension =
        library("ext.so", "const char* t = \"_ARRAY_API " + texts +
                              "\"; void (*api)(); extern \"C\" void f() { api(); }");
    play(name, {victim_path(), "load", numpy, "load", extension, "call", "f"});
  };
  play_with("numpy-1-under-2", "_core", "numpy.core.multiarray");
  play_with("numpy-1-under-1", "core", "numpy.core.multiarray");
  play_with("numpy-2-under-2", "_core", "numpy.core.multiarray numpy._core");
}

TEST_F(Causes, ABuiltInCopyIsALeadAndNoCause) {
  const std::string code = "extern \"C\" void xml_free_node() { *(volatile int*)0 = 1; }";
  const auto result = play("built-in-copy", {victim_path(), "load", library("libxml.so.2", code), "load",
                                             library("etree.abi3.so", code), "call", "xml_free_node"});
  EXPECT_EQ(result["findings"].at(0)["kind"], "built-in-copy");
}

TEST_F(Causes, DiagnoseNamesTheBadWriteAndItsAllocation) {
  if (!os::find_program("valgrind", variables())) GTEST_SKIP() << "valgrind is not on the PATH";
  const auto result = run({"-n", "2", "--diagnose", "--", victim_path("mistakes"), "overrun"}).result();
  EXPECT_EQ(result["trials"], 2);
  EXPECT_EQ(result["signatures"][0]["cause"]["stack_is_victim"], true);
  EXPECT_THAT(result["diagnosis"]["function"], HasSubstr("spoil_block"));
  EXPECT_THAT(result["diagnosis"]["report"],
              testing::ContainsRegex(
                  "Invalid write.*spoil_block.*0 bytes after a block of size 2,000.*overrun_block"));
  EXPECT_THAT(crashrate({"show"}).words(),
              testing::ContainsRegex("in 2 of 2 trials.*Why: .*Where: .*valgrind found.*Next: "));
}

}  // namespace

}  // namespace crashrate
