#include "testing/scenes.h"

namespace crashrate {
namespace {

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

TEST_F(Causes, APythonHangIsNamedByItsStuckThread) {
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

class Waits : public Causes {
 protected:
  void SetUp() override {}

  nlohmann::json play_script(const std::string& name, const std::string& code) const {
    return play(name, {"python3", write("waits.py", code)})["signatures"][0];
  }
};

TEST_F(Waits, ForPipesAndChildrenCanFormAKnot) {
  play_script("full-pipe", "import subprocess\nsubprocess.Popen(['yes'], stdout=subprocess.PIPE).wait()\n");
  play_script("empty-pipe",
              "import subprocess\nchild = subprocess.Popen(['cat'], stdin=subprocess.PIPE)\nchild.wait()\n");
  play_script("slow-writer", "import subprocess\nsubprocess.check_output(['sleep', '99'])\n");
  const auto fault = play_script("full-queue", R"(import multiprocessing
context = multiprocessing.get_context("fork")
results = context.Queue()
child = context.Process(target=lambda: results.put(bytes(2**20)))
child.start()
child.join()
)");
  EXPECT_EQ(fault["blame"]["party"], "user");
  EXPECT_THAT(crashrate({"show"}).words(), HasSubstr("also stuck: thread"));
}

TEST_F(Waits, ForALockThatAForkCopiedAreTheChildsAndNotABusyParents) {
  const auto fault = play_script("python-lock-across-fork", R"(import os, threading
lock, taken = threading.Lock(), threading.Event()
def work():
    with lock: taken.set(); [0 for _ in iter(int, 1) if _]
threading.Thread(target=work).start(); taken.wait()
if not os.fork():
    lock.acquire()
os.wait()
)");
  EXPECT_EQ(fault["process"]["root"], false);
}

TEST_F(Waits, AreEndlessOnlyIfNobodyIsAtWork) {
  play_script("queue-with-no-worker", "import queue\nqueue.Queue().get()\n");
  play_script("queue-with-slow-worker",
              "import queue, threading, time\ndef work():\n    "
              "time.sleep(99)\nthreading.Thread(target=work).start()\nqueue.Queue().get()\n");
}

TEST_F(Waits, ThatASignalCouldEndAreNoDeadlock) {
  play_script(
      "queue-and-handler",
      "import queue, signal\nwork = queue.Queue()\nsignal.signal(signal.SIGUSR1, work.put)\nwork.get()\n");
  play_script("service-threads",
              "import threading\nstop = threading.Event()\nthreading.Thread(target=lambda: "
              "stop.wait()).start()\nstop.wait()\n");
}

TEST_F(Waits, InTwoPlacesAreTwoBugsWhateverTheirLineNumbers) {
  const std::string start =
      "import threading\na, b = threading.Lock(), threading.Lock()\na.acquire(), b.acquire()\n";
  const auto bug_of = [&](const std::string& code) {
    return run({"-n", "1", "--timeout", "3s", write("waits.py", code)}).result()["signatures"][0]["bug"];
  };
  const auto known = play_script("python-lock-twice", start + "a.acquire()\n")["bug"];
  EXPECT_NE(bug_of(start + "b.acquire()\n"), known);
  EXPECT_EQ(bug_of("\n\n" + start + "a.acquire()\n"), known);
}

TEST_F(Waits, ForALibrarysWorkerCanKeepTheGilFromIt) {
  const std::string pool = library("libpool.so", R"(#include <pthread.h>
extern "C" {
int PyGILState_Ensure();
volatile int done;
void* work(void*) { done = PyGILState_Ensure() + 1; return 0; }
void wait_for_pool() { pthread_t one; pthread_create(&one, 0, work, 0); while (!done) {} }
})");
  play("pool-needs-gil",
       {"python3", "-c", "import ctypes, sys; ctypes.PyDLL(sys.argv[1]).wait_for_pool()", pool});
}

TEST_F(Causes, EveryProcessOfALargeJobIsRead) {
  run({"-n", "1", "--timeout", "3s", "--", "sh", "-c", "for i in $(seq 40); do sleep 99 & done; wait"});
  const Strings lines = split(crashrate({"show", "--trial", "1"}).out, "\n");
  EXPECT_EQ(
      std::ranges::count_if(lines, [](const std::string& line) { return line.starts_with("In process"); }),
      41);
}

}  // namespace
}  // namespace crashrate
