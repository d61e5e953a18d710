#include "testing/scenes.h"

namespace crashrate {
namespace {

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

TEST_F(Causes, OneLargeFrameIsNoRecursion) {
  const std::string large =
      library("liblarge.so", "extern \"C\" void fill() { volatile char all[64 << 20]; all[0] = 1; }");
  play("large-frame",
       {"sh", "-c", "ulimit -s 8192; exec \"$@\"", "sh", victim_path(), "load", large, "call", "fill"});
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

TEST_F(Causes, ACallbackIsDeadOnlyIfNoPythonRan) {
  const std::string caller =
      library("libcaller.so", "extern \"C\" int call_back(int (*f)()) { return f() + 1; }");
  write("gone.py", R"(import ctypes, sys
callback = ctypes.CFUNCTYPE(ctypes.c_int)(eval(sys.argv[2]))
address = ctypes.c_void_p.from_buffer(callback).value
call_back = ctypes.CDLL(sys.argv[1]).call_back
if sys.argv[2] == "int":
    del callback
call_back(ctypes.c_void_p(address))
)");
  // The debug allocator spoils what is freed, so that the crash is certain.
  set_variable("PYTHONMALLOC", "debug");
  const auto blame =
      play("collected-callback", {"python3", "gone.py", caller, "int"})["signatures"][0]["blame"];
  EXPECT_EQ(blame["party"], "user");
  play("fault-in-callback", {"python3", "gone.py", caller, "lambda: ctypes.string_at(8)"});
}

/// Newer releases of Python never free None, so the first is a model that says what older ones do.
TEST_F(Causes, PythonsFatalErrorsNameTheirKinds) {
  play("none-freed",
       {"python3", "-c", "import ctypes; ctypes.pythonapi.Py_FatalError(b'deallocating None')"});
  play("python-without-gil",
       {"python3", "-X", "dev", "-c", "import ctypes; ctypes.CDLL(None).PyMem_Malloc(8)"});
}

TEST_F(Causes, ACrashWhilePytestPrintsAFailureLeadsBackToTheFailure) {
  if (!os::find_program("pytest", variables())) GTEST_SKIP() << "pytest is not installed";
  write("test_closed.py", R"(import ctypes
class Closed:
    def __repr__(self):
        return ctypes.string_at(8)
def check(graph):
    raise ValueError("three nodes")
def test_fails():
    check(Closed())
def test_prints():
    repr(Closed())
)");
  const Strings pytest{"pytest", "-k"};
  play("repr-within-test", concat({pytest, {"prints"}}));
  play("repr-after-failure", concat({pytest, {"fails"}}));
  const auto found = run(concat({{"-n", "1", "--diagnose", "--"}, pytest, {"fails"}})).result()["diagnosis"];
  EXPECT_EQ(found["error"], "ValueError: three nodes");
  EXPECT_THAT(found["line"], testing::EndsWith("test_closed.py:6"));
}

/// A model, which says what LLVM's and Intel's runtimes do.
TEST_F(Causes, ASecondOpenMpRuntimeSaysSo) {
  play("second-openmp", {"sh", "-c",
                         "echo 'OMP: Error #15: Initializing libiomp5.so, but found libomp.so already "
                         "initialized.'; kill -ABRT $$"});
}

TEST_F(Causes, ASanitizersReportIsACrashAndAPrintedOneIsNot) {
  write("bad.c", "#include <stdlib.h>\nvoid spoil(char* p) { p[8] = 1; }\nint main() { spoil(malloc(8)); }");
  ASSERT_EQ(execute({"cc", "-g", "-fsanitize=address", "bad.c", "-o", "address"}).code, 0);
  const auto result = play("sanitized-overflow", {"./address"});
  EXPECT_EQ(result["faults"]["count"], 1);
  EXPECT_EQ(result["signatures"][0]["sanitizer"], "AddressSanitizer: heap-buffer-overflow");
  EXPECT_EQ(result["signatures"][0]["blame"]["location"]["line"], 2);
  execute({"sh", "-c", "./address 2> log"});
  EXPECT_EQ(run({"-n", "1", "--", "cat", "log"}).result()["faults"]["count"], 0);
  write("sum.c", "int main(int n, char** words) { volatile int sum = 2147483647 + n; }");
  ASSERT_EQ(execute({"cc", "-fsanitize=undefined", "sum.c", "-o", "sum"}).code, 0);
  play("sanitized-sum", {"./sum"});
}

TEST_F(Causes, LastWordsComeFirstForAWorkerToo) {
  write("words.py",
        "import os\nif not os.fork():\n    print('The pool is not safe for threads.', flush=True)\n    "
        "os.abort()\nos.wait()\nprint('done')\n");
  EXPECT_EQ(run({"-n", "1", "words.py"}).result()["signatures"][0]["message"],
            "The pool is not safe for threads.");
  EXPECT_THAT(crashrate({"show"}).words(),
              testing::ContainsRegex("Its last words: The pool is not safe for threads. .*in process"));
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
