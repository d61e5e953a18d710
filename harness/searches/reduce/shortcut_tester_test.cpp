#include "os/files.h"
#include "os/landlock.h"
#include "os/machine.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// Its environment has a module that is slow to import. Each crash is a model: a read of a null pointer.
class Shortcuts : public Sandbox {
 protected:
  void SetUp() override {
    if (!os::has_landlock()) GTEST_SKIP() << "warm starts behind the fence need Landlock";
    ASSERT_EQ(execute({"python3", "-m", "venv", "--without-pip", "venv"}).code, 0);
    install("slow", "import time\ntime.sleep(0.3)\n");
  }

  void install(const std::string& name, const std::string& text) const {
    os::write_file(os::glob(folder(), "venv/lib/python*/site-packages").at(0) / (name + ".py"), text);
  }

  [[nodiscard]] nlohmann::json reduce(const Strings& arguments) const {
    const Reply reply = crashrate(concat({{"reduce", "--json", "-", "--environment", "venv"}, arguments}));
    EXPECT_EQ(reply.code, 0) << reply.words();
    EXPECT_EQ(reply.json()["verified"]["conditions"]["warm"], false);
    EXPECT_EQ(reply.json()["verified"]["conditions"]["jobs"], 1);
    return reply.json();
  }

  [[nodiscard]] nlohmann::json reduce_script(const std::string& script) const {
    write("job.py", script);
    return reduce({"--lines", "job.py", "-j", "1"});
  }
};

TEST_F(Shortcuts, EachWarmTrialHasItsOwnFilesSeedAndModulesAndTheRealExit) {
  install("checks", R"(import atexit, ctypes, os, slow
def crash_at_exit(state):
    assert state == [os.getpid()] and os.path.isdir(os.environ['CRASHRATE_TMP'])
    open('made', 'x').close()
    atexit.register(ctypes.string_at, 0)
)");
  write("mine.py", "import os\nstate = [os.getpid()]\n");
  const auto answer = reduce_script("import checks, mine\nprint(1)\nchecks.crash_at_exit(mine.state)\n");
  EXPECT_EQ(answer["shortcut"]["warm"], true) << answer["shortcut"];
  EXPECT_EQ(answer["shortcut"]["misled"], false);
  EXPECT_TRUE(answer["shortcut"]["jobs"].is_null());
  EXPECT_THAT(answer["script_text"], testing::AllOf(HasSubstr("getpid"), Not(HasSubstr("print"))));
  EXPECT_FALSE(fs::exists(folder() / "made"));
}

TEST_F(Shortcuts, ACrashThatComesOfTheOrderOfImportsStaysFresh) {
  install("second", "import ctypes, sys\nif 'slow' in sys.modules: ctypes.string_at(0)\n");
  const auto answer = reduce_script("import json\nimport slow\nimport second\n");
  EXPECT_EQ(answer["script_text"], "import slow\nimport second\n");
  EXPECT_EQ(answer["shortcut"]["warm"], false);
  EXPECT_TRUE(answer["shortcut"]["why_not_warm"].is_null());
}

TEST_F(Shortcuts, ACrashThatNeedsAThreadFromImportTimeStaysFresh) {
  install("worker", R"(import ctypes, queue, slow, threading
work = queue.Queue()
thread = threading.Thread(target=lambda: ctypes.string_at(work.get()), daemon=True)
thread.start()
def submit(address):
    work.put(address)
    thread.join()
)");
  const auto answer = reduce_script("import worker\nprint(1)\nworker.submit(0)\n");
  EXPECT_EQ(answer["script_text"], "import worker\nworker.submit(0)\n");
  EXPECT_EQ(answer["shortcut"]["warm"], false);
  EXPECT_EQ(answer["shortcut"]["why_not_warm"], "its imports start threads");
}

TEST_F(Shortcuts, ASearchStepsBackWhenWarmTrialsHideThatAnImportIsNeeded) {
  install("plugin", "import ctypes, sys\ndef load():\n    if 'slow' in sys.modules: ctypes.string_at(0)\n");
  const auto answer = reduce_script("import slow\nimport plugin\nprint(1)\nplugin.load()\n");
  EXPECT_EQ(answer["script_text"], "import slow\nimport plugin\nplugin.load()\n");
  EXPECT_EQ(answer["shortcut"]["misled"], true) << answer["shortcut"];
}

TEST_F(Shortcuts, AModuleRunsWarmAndSeveralAtOnceUnlessTheJobsAreGiven) {
  if (os::usable_cpus() < 2) GTEST_SKIP() << "it needs two processors";
  write("tool.py",
        "import ctypes, slow, sys\nif __name__ == '__main__' and 'b' in sys.argv[1:]: ctypes.string_at(0)\n");
  write("list.txt", "a\nb\nc\n");
  const auto answer = reduce({"--items", "list.txt", "--", "python3", "-m", "tool", "{items}"});
  EXPECT_EQ(answer["minimal"].get<Strings>(), Strings{"b"});
  EXPECT_EQ(answer["shortcut"]["warm"], true) << answer["shortcut"];
  EXPECT_GT(answer["shortcut"]["jobs"], 1);
}

TEST_F(Shortcuts, DamageToTheHeapIsNeverReducedWarm) {
  install("twice",
          "import ctypes, slow\nlibc = ctypes.CDLL(None)\nlibc.malloc.restype = ctypes.c_void_p\n"
          "block = ctypes.c_void_p(libc.malloc(64))\ndef free(): libc.free(block); libc.free(block)\n");
  const auto answer = reduce_script("__import__('twice').free()\n");
  EXPECT_EQ(answer["shortcut"]["warm"], false);
  EXPECT_TRUE(answer["shortcut"]["why_not_warm"].is_null());
}

TEST_F(Shortcuts, APartStaysOnlyIfAFreshTrialNeedsIt) {
  install(
      "lock",
      "import ctypes, slow\nis_held = False\ndef go():\n    assert not is_held\n    ctypes.string_at(0)\n");
  install("holder", "import lock\nlock.is_held = True\n");
  const auto answer = reduce_script("import lock\nimport holder\nlock.is_held = False\nlock.go()\n");
  EXPECT_EQ(answer["script_text"], "import lock\nlock.go()\n");
}

}  // namespace
}  // namespace crashrate
