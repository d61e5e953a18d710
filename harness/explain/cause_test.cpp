#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Causes : public Sandbox {
 protected:
  [[nodiscard]] nlohmann::json result_of(const Words& command, const std::string& timeout = "60s") const {
    return run(concat({{"-n", "1", "--timeout", timeout, "--"}, command})).result();
  }

  [[nodiscard]] nlohmann::json fault_of(const Words& command, const std::string& timeout = "60s") const {
    return result_of(command, timeout).at("signatures").at(0);
  }

  static std::string kind_of(const nlohmann::json& fault) {
    return fault.at("cause").is_null() ? "" : fault["cause"]["kind"];
  }

  static Words python_calling(const std::string& function) {
    return {"python3", "-c", "import ctypes, sys; ctypes.PyDLL(sys.argv[1])." + function + "()",
            victim_path("libpython_user.so")};
  }

  std::string library(const fs::path& file, const std::string& code, const Words& flags = {}) const {
    const std::string path = write(file, "");
    EXPECT_EQ(
        execute(concat({{"c++", "-w", "-shared", "-fPIC", write("code.cpp", code), "-o", path}, flags})).err,
        "");
    return path;
  }
};

struct Mistake {
  const char* name;
  const char* kind;  ///< Empty for a look-alike with no cause.
  const char* evidence = "";
  bool hangs = false;
};

std::ostream& operator<<(std::ostream& out, const Mistake& mistake) {
  return out << mistake.name;
}

class NativeCause : public Causes, public testing::WithParamInterface<Mistake> {};

TEST_P(NativeCause, IsGivenOnlyOnEvidence) {
  const auto& [name, kind, evidence, hangs] = GetParam();
  const auto fault = fault_of({victim_path("mistakes"), name}, hangs ? "2s" : "60s");
  ASSERT_EQ(kind_of(fault), kind) << crashrate({"show"}).out;
  EXPECT_EQ(fault["outcome"], hangs ? "hung" : "crashed");
  if (fault["cause"].is_null()) return;
  EXPECT_THAT(fault["cause"]["explanation"], HasSubstr(evidence));
  EXPECT_THAT(fault["cause"]["advice"].get<std::string>(), Not(IsEmpty()));
}

INSTANTIATE_TEST_SUITE_P(Each, NativeCause,
                         testing::ValuesIn(std::to_array<Mistake>({
                             {"leave-thread", "thread-at-exit", "mistakes::write_to_null"},
                             {"join-thread-at-exit", ""},
                             {"wait-for-thread-at-exit", ""},
                             {"abort-at-exit", ""},
                             {"fork-own-openmp-lock", "", "", true},
                             {"fork-own-holder", "deadlock", "no thread can release", true},
                             {"free-twice-beside-thread", "heap-corruption", "freed twice"},
                             {"fork-own-wait", "", "", true},
                             {"free-wild", "heap-corruption", "never allocated"},
                             {"not-an-instruction", ""},
                             {"overrun", "heap-corruption", "only the victim"},
                             {"free-twice", "heap-corruption", "freed twice"},
                             {"null-after-malloc", ""},
                             {"fork-openmp", "fork-after-threads", "OpenMP", true},
                             {"fork-lock", "fork-after-threads", "copied a lock", true},
                             {"fork-pool", "fork-after-threads", "thread pool", true},
                             {"fork-sleep", "", "", true},
                             {"fork-relock", "deadlock", "holds itself", true},
                             {"cross-locks", "deadlock", "mistakes::take_both", true},
                             {"sleeping-holder", "", "", true},
                             {"recurse", "stack-overflow", "mistakes::descend"},
                             {"null", ""},
                             {"cut-file", "mapped-file-cut-short", "mapped, which by then had 100 bytes"},
                             {"raise-bus", ""},
                             {"old-instruction", "illegal-instruction", "in mistakes"},
                             {"trap", "deliberate-trap"},
                             {"raise-ill", ""},
                             {"throw", "uncaught-exception"},
                             {"throw-through-noexcept", "uncaught-exception"},
                             {"drop-thread", ""},
                             {"drop-thread-in-handler", ""},
                             {"say-corrupted", ""},
                             {"say-assertion", ""},
                             {"say-what", ""},
                             {"say-panic", ""},
                         })));

TEST_F(Causes, AFullFileSystemIsNoFileCutShort) {
  const Words on_small_disk{
      "unshare", "-rm", "sh", "-c", R"(mkdir -p d && mount -t tmpfs -o size=8k none d && cd d && exec "$@")",
      "sh"};
  if (execute(concat({on_small_disk, {"true"}})).code != 0) GTEST_SKIP() << "a tmpfs cannot be mounted here";
  EXPECT_EQ(kind_of(fault_of(concat({on_small_disk, {victim_path("mistakes"), "fill-file"}}))),
            "no-room-for-mapping");
}

TEST_F(Causes, PythonsExitIsBlamedOnlyWherePythonIsCalled) {
  EXPECT_EQ(kind_of(fault_of(python_calling("take_gil_late"))), "thread-at-python-exit");
  EXPECT_EQ(kind_of(fault_of(python_calling("release_gil_late"))), "thread-at-python-exit");
  EXPECT_EQ(kind_of(fault_of(python_calling("release_gil_not_taken"))), "");
  EXPECT_EQ(kind_of(fault_of(python_calling("fault_late"))), "thread-at-exit");
  EXPECT_EQ(kind_of(fault_of(python_calling("call_python_in_destructor"))), "python-used-after-exit");
  EXPECT_EQ(kind_of(fault_of(python_calling("fault_in_destructor"))), "");
}

TEST_F(Causes, NothingIsDestroyedWhilePythonRunsItsAtexitFunctions) {
  write("early.py", R"(import atexit, ctypes, sys, time
atexit.register(time.sleep, 60)
atexit.register(ctypes.CDLL(sys.argv[1]).fault_once_main_sleeps)
)");
  EXPECT_EQ(kind_of(fault_of({"python3", "early.py", victim_path("libpython_user.so")})), "");
}

TEST_F(Causes, CudaRefusesAForkOnlyInAnErrorOfItsOwn) {
  const auto kind_for = [&](const std::string& message) {
    return kind_of(
        result_of({"python3", "-c", "import sys; raise RuntimeError(sys.argv[1])", message})["failures"].at(
            0));
  };
  EXPECT_EQ(kind_for("Cannot re-initialize CUDA in forked subprocess."), "fork-after-threads");
  EXPECT_EQ(kind_for("expected 'Cannot re-initialize CUDA in forked subprocess'"), "");
}

TEST_F(Causes, ADaemonThreadCanKeepAFileThatPythonMustFlush) {
  write("printer.py", R"(import atexit, os, select, sys, threading
unread, end = os.pipe()
sys.stdout = open(end, "w")
late = threading.Event()
threading.Thread(target=lambda: (late.wait(), print("x" * 2**20)), daemon=True).start()
atexit.register(lambda: (late.set(), select.select([unread], [], [])))
)");
  EXPECT_EQ(kind_of(fault_of({"python3", "printer.py"})), "thread-at-python-exit");
}

TEST_F(Causes, ALockAndTheGilCanDeadlock) {
  const auto fault = fault_of(python_calling("cross_lock_and_gil"), "3s");
  EXPECT_EQ(kind_of(fault), "deadlock");
  EXPECT_THAT(fault["cause"]["explanation"], HasSubstr("for the GIL"));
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
  const auto crossed = fault_of({"python3", "locks.py"}, "3s");
  EXPECT_EQ(kind_of(crossed), "deadlock");
  EXPECT_EQ(crossed["location"]["line"], 6);
  EXPECT_EQ(kind_of(fault_of({"python3", "-c", "import threading; threading.Event().wait()"}, "3s")), "");

  write("pool.py", R"(import concurrent.futures, multiprocessing, time
pool = concurrent.futures.ThreadPoolExecutor(1)
pool.submit(int).result()
time.sleep(0.1)
def work():
    pool.submit(int).result()
multiprocessing.get_context("fork").Pool(1).apply(work)
)");
  const auto forked = fault_of({"python3", "pool.py"}, "4s");
  EXPECT_EQ(kind_of(forked), "fork-after-threads");
  EXPECT_EQ(forked["location"]["line"], 6);

  write("future.py", R"(import concurrent.futures, os, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
os.wait() if os.fork() else concurrent.futures.Future().result()
)");
  EXPECT_EQ(kind_of(fault_of({"python3", "future.py"}, "3s")), "");

  write("slow.py",
        "import multiprocessing, time\ndef work():\n    "
        "time.sleep(99)\nmultiprocessing.get_context('fork').Pool(1).apply(work)\n");
  const auto slow = fault_of({"python3", "slow.py"}, "4s");
  EXPECT_EQ(kind_of(slow), "");
  EXPECT_EQ(slow["location"]["line"], 3);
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
  const auto aborted = fault_of({"./abort"});
  EXPECT_EQ(kind_of(aborted), "rust-panic");
  EXPECT_THAT(aborted["cause"]["explanation"], HasSubstr("index out of bounds"));
  EXPECT_EQ(kind_of(result_of({"./unwind"})["failures"].at(0)), "rust-panic");
}

TEST_F(Causes, ACallIntoTheWrongCopyIsASymbolClash) {
  const auto after_loading = [&](const char* function) {
    return fault_of({victim_path(), "load-global", victim_path("libfragile1.so"), "load",
                     victim_path("libfragile2.so"), "call", function});
  };
  EXPECT_EQ(kind_of(after_loading("fragile_open_and_use")), "symbol-clash");
  EXPECT_EQ(kind_of(after_loading("fragile_crash")), "");
}

TEST_F(Causes, ALibraryThatDiesAsItSetsItselfUpWithAnothersCodeIsASymbolClash) {
  const std::string first = library("libfirst.so", "namespace kit { int* table() { return nullptr; } }");
  const auto kind_with = [&](const std::string& start) {
    const std::string second =
        library("libsecond.so",
                "namespace kit { int one; int* table() { return &one; } int use() { return *table(); } }\n"
                "namespace other { int use() { kit::table(); return *(volatile int*)0; } }\n"
                "extern \"C\" int later() { return kit::use(); }\nint begun = " +
                    start + ";");
    return kind_of(fault_of({victim_path(), "load-global", first, "load", second, "call", "later"}));
  };
  EXPECT_EQ(kind_with("kit::use()"), "symbol-clash");
  EXPECT_EQ(kind_with("other::use()"), "");
  EXPECT_EQ(kind_with("0"), "");
}

TEST_F(Causes, TwoAllocatorsClashOnlyIfTheirHeapsDiffer) {
  const std::string taker =
      library("libtaker.so", "extern \"C\" void take(char* p, char* q) { delete p; delete q; }");
  const auto fault_with = [&](const std::string& allocate) {
    const std::string code =
        "#include <cstdlib>\nalignas(16) char heap[256];\nvoid* operator new(unsigned long n) { return " +
        allocate + "; }\n";
    const std::string heap = library("libheap.so", code);
    // As with RTLD_DEEPBIND, its own dependency comes before the program's.
    const std::string maker =
        library("libmaker.so",
                "extern \"C\" { void take(char*, char*); void make() { char* p = new char; take(p, p); } }",
                {heap, taker});
    return fault_of({"python3", "-c",
                     "import ctypes, sys; ctypes.CDLL(sys.argv[1]); ctypes.CDLL(sys.argv[2]).make()", taker,
                     maker});
  };
  const auto split = fault_with("heap + 64");
  EXPECT_EQ(kind_of(split), "symbol-clash");
  EXPECT_THAT(split["cause"]["explanation"], HasSubstr("libmaker.so gets operator new from libheap.so, but "
                                                       "libtaker.so gets operator delete from libstdc++"));
  EXPECT_EQ(kind_of(fault_with("malloc(n)")), "heap-corruption");
}

/// The Python of Debian and Ubuntu is such a program.
TEST_F(Causes, AProgramAtAFixedAddressThatPointsToFreeHasNoAllocatorOfItsOwn) {
  const std::string source =
      write("fixed.c",
            "#include <stdlib.h>\nint main() { void* (*volatile make)(size_t) = malloc; "
            "void (*volatile take)(void*) = free; void* p = make(8); take(p); take(p); }");
  const std::string program = folder() / "fixed";
  ASSERT_EQ(execute({"cc", "-fno-pie", "-no-pie", source, "-o", program}).code, 0);
  const auto result = result_of({program});
  EXPECT_EQ(kind_of(result["signatures"].at(0)), "heap-corruption");
  EXPECT_THAT(result["findings"], IsEmpty());
}

/// The libraries are models, with the texts and layout by which the real ones are known.
TEST_F(Causes, AnExtensionForNumPy1IsBlamedOnlyUnderNumPy2) {
  const auto kind_with = [&](const std::string& core, const std::string& texts) {
    const std::string numpy = library("site-packages/numpy/" + core + "/_multiarray_umath.so", "");
    const std::string extension =
        library("ext.so", "const char* t = \"_ARRAY_API " + texts +
                              "\"; void (*api)(); extern \"C\" void f() { api(); }");
    return kind_of(fault_of({victim_path(), "load", numpy, "load", extension, "call", "f"}));
  };
  EXPECT_EQ(kind_with("_core", "numpy.core.multiarray"), "incompatible-extension");
  EXPECT_EQ(kind_with("core", "numpy.core.multiarray"), "");
  EXPECT_EQ(kind_with("_core", "numpy.core.multiarray numpy._core"), "");
}

TEST_F(Causes, ABuiltInCopyIsALeadAndNoCause) {
  const std::string code = "extern \"C\" void xml_free_node() { *(volatile int*)0 = 1; }";
  const auto result = result_of({victim_path(), "load", library("libxml.so.2", code), "load",
                                 library("etree.abi3.so", code), "call", "xml_free_node"});
  EXPECT_EQ(result["findings"].at(0)["kind"], "built-in-copy");
  EXPECT_EQ(kind_of(result["signatures"][0]), "");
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
