#pragma once

#include "model/trial.h"
#include "testing/sandbox.h"

namespace crashrate {

/// Something that a real process does, and what must be said of it. cause_test.cpp plays each one live, and
/// saved_snapshot_test.cpp explains the snapshot that was once taken of it.
struct Scene {
  const char* name;
  const char* cause;  ///< Empty for a look-alike with no cause.
  const char* evidence = "";
  Outcome outcome = Outcome::crashed;
  const char* blamed = "";  ///< A function on the culprit's stack.
  int line = 0;             ///< In the user's Python.
};

inline std::ostream& operator<<(std::ostream& out, const Scene& scene) {
  return out << scene.name;
}

/// Those that victims/mistakes plays by their names.
inline constexpr auto native_scenes = std::to_array<Scene>({
    {"leave-thread", "thread-at-exit", "mistakes::write_to_null"},
    {"join-thread-at-exit", ""},
    {"wait-for-thread-at-exit", ""},
    {"abort-at-exit", ""},
    {"fork-own-openmp-lock", "", "", Outcome::hung, "relock_in_openmp"},
    {"fork-own-holder", "deadlock", "no thread can release", Outcome::hung},
    {"free-twice-beside-thread", "heap-corruption", "freed twice"},
    {"fork-own-wait", "", "", Outcome::hung},
    {"free-wild", "heap-corruption", "never allocated"},
    {"not-an-instruction", ""},
    {"overrun", "heap-corruption", "only the victim"},
    {"free-twice", "heap-corruption", "freed twice"},
    {"null-after-malloc", ""},
    {"fork-openmp", "fork-after-threads", "OpenMP", Outcome::hung, "in_parallel"},
    {"fork-lock", "fork-after-threads", "copied a lock", Outcome::hung, "take_first"},
    {"fork-pool", "fork-after-threads", "thread pool", Outcome::hung, "wait_for_pool_after_fork"},
    {"fork-sleep", "", "", Outcome::hung, "sleep_for_ever"},
    {"fork-relock", "deadlock", "holds itself", Outcome::hung, "take_first"},
    {"cross-locks", "deadlock", "mistakes::take_both", Outcome::hung, "take_both"},
    {"sleeping-holder", "", "", Outcome::hung, "take_first"},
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
});

inline constexpr auto other_scenes = std::to_array<Scene>({
    {"full-disk", "no-room-for-mapping"},
    {"take_gil_late", "thread-at-python-exit", "asking for the GIL"},
    {"release_gil_late", "thread-at-python-exit"},
    {"release_gil_not_taken", ""},
    {"fault_late", "thread-at-exit"},
    {"call_python_in_destructor", "python-used-after-exit"},
    {"fault_in_destructor", ""},
    {"fault-in-atexit", ""},
    {"cuda-after-fork", "fork-after-threads", "own error", Outcome::failed},
    {"cuda-after-fork-quoted", "", "", Outcome::failed},
    {"file-busy-at-exit", "thread-at-python-exit", "file's lock"},
    {"cross_lock_and_gil", "deadlock", "for the GIL", Outcome::hung},
    {"python-locks", "deadlock", "Every thread is blocked", Outcome::hung, "", 6},
    {"python-event", "", "", Outcome::hung},
    {"python-pool-after-fork", "fork-after-threads", "thread pool", Outcome::hung, "", 6},
    {"python-own-future", "endless-wait", "", Outcome::hung},
    {"python-slow-task", "", "", Outcome::hung, "", 3},
    {"python-relock", "deadlock", "holds itself", Outcome::hung, "pthread_mutex_lock"},
    {"shell-waits", "", "", Outcome::hung, "sleep_for_ever"},
    {"join-spinner", "", "", Outcome::hung, "spin"},
    {"join-sleeper", "", "", Outcome::hung, "doze"},
    {"join-pool", "", "", Outcome::hung, "spin"},
    {"gil-held", "", "", Outcome::hung, "doze"},
    {"rust-abort", "rust-panic", "index out of bounds"},
    {"rust-unwind", "rust-panic", "index out of bounds", Outcome::failed},
    {"fragile_open_and_use", "symbol-clash"},
    {"fragile_crash", ""},
    {"set-up-with-other-copy", "symbol-clash"},
    {"set-up-with-own-fault", ""},
    {"fault-after-set-up", ""},
    {"two-heaps", "symbol-clash",
     "libmaker.so gets operator new from libheap.so, but libtaker.so gets operator delete from libstdc++"},
    {"one-heap", "heap-corruption"},
    {"fixed-address", "heap-corruption"},
    {"numpy-1-under-2", "incompatible-extension"},
    {"numpy-1-under-1", ""},
    {"numpy-2-under-2", ""},
    {"built-in-copy", ""},
    {"large-frame", "stack-overflow", "very large"},
    {"full-pipe", "deadlock", "pipe that is full", Outcome::hung},
    {"empty-pipe", "deadlock", "pipe that is empty", Outcome::hung},
    {"full-queue", "deadlock", "pipe that is full", Outcome::hung, "", 6},
    {"slow-writer", "", "", Outcome::hung},
    {"python-lock-across-fork", "fork-after-threads", "copied a lock", Outcome::hung, "", 7},
    {"python-lock-twice", "deadlock", "holds that lock itself", Outcome::hung, "", 4},
    {"queue-with-no-worker", "endless-wait", "every other thread is idle", Outcome::hung, "", 2},
    {"queue-with-slow-worker", "", "", Outcome::hung, "", 3},
    {"queue-and-handler", "", "", Outcome::hung},
    {"service-threads", "", "", Outcome::hung},
    {"pool-needs-gil", "deadlock", "worker of the same library", Outcome::hung, "wait_for_pool"},
    {"collected-callback", "dead-callback", "call_back"},
    {"fault-in-callback", ""},
    {"none-freed", "reference-count", "only the victim"},
    {"python-without-gil", "gil-not-held"},
    {"repr-after-failure", "crash-in-test-report"},
    {"repr-within-test", ""},
    {"second-openmp", "two-openmp-runtimes"},
    {"sanitized-overflow", "heap-corruption", "the sanitizer printed", Outcome::crashed, "spoil"},
    {"sanitized-sum", "sanitizer-report"},
});

inline std::vector<Scene> all_scenes() {
  std::vector<Scene> all(native_scenes.begin(), native_scenes.end());
  all.insert(all.end(), other_scenes.begin(), other_scenes.end());
  return all;
}

/// `result` is an entry of the JSON's `results`, for one trial.
void expect_as_in(const Scene& scene, const nlohmann::json& result);

class Causes : public Sandbox {
 protected:
  /// With CRASHRATE_SAVE_SNAPSHOTS set to the folder harness/explain/snapshots, it also takes the snapshot
  /// anew.
  nlohmann::json play(const std::string& name, const Strings& command) const;

  static Strings python_calling(const std::string& function);

  /// Builds one from C++, and gives its path.
  std::string library(const fs::path& file, const std::string& code, const Strings& flags = {}) const;
};

/// Runs the command once, and writes its snapshot and the conflicts among its libraries, without this
/// machine's own paths.
void save_snapshot(const os::Spawn& command, Seconds timeout, const fs::path& file);

}  // namespace crashrate
