#pragma once

#include "model/conditions.h"
#include "model/match.h"

namespace crashrate {

/// Which files to keep from faulting trials.
struct KeptFileRules {
  fs::path folder;
  Strings collect;
  bool core = false;
  std::int64_t limit = 0;  ///< In bytes, for all that is in the folder.
  fs::path spool;          ///< Where a supervisor leaves its last record if the coordinator dies.
};

/// Where in a trial's own folder the driver writes its dump, and the flags that keep the user's data out of
/// it.
inline constexpr auto gpu_dump_name = "gpu-%p.core";
inline constexpr auto small_dump_flags =
    "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_"
    "memory";

/// Among the shipped files. Its sitecustomize.py hooks into torch and CuPy, as variables ask.
inline constexpr auto python_hooks_folder = "harness/python/recording";

/// Among the shipped files too, with what it prints once its server is ready.
inline constexpr auto server_host_file = "crashrate_server_host";
inline constexpr auto server_is_ready = "crashrate: the server is ready";

/// What one trial took to run.
struct Footprint {
  Strings modules;          ///< The files of Python modules that it looked for, in order.
  std::int64_t memory = 0;  ///< In bytes, as if each of its processes had been as large as the largest.
};

/// Has each trial forked from a Python that has imported the installed modules of a Footprint.
struct WarmStart {
  fs::path host;  ///< python/warm_host.py.
  fs::path footprint;
};

/// Everything needed to start any trial of one arm.
struct Launch {
  Strings command;        ///< May hold {trial}, {seed} and {tmp}.
  Variables environment;  ///< The whole environment.
  Variables per_trial;    ///< Those of its variables that hold {trial}, {seed} or {tmp}.
  fs::path directory;     ///< Empty for a fresh folder in each trial.
  TrialOptions options;
  std::string reached;  ///< A trial that neither faults nor prints this was not run.
  std::vector<Match> match;
  Strings watched_texts;  ///< Looked for in all of the output, including what is not kept.
  Strings gpus;           ///< Values of CUDA_VISIBLE_DEVICES to spread slots over. Empty leaves it alone.
  bool has_gpu = false;   ///< Whether there is one to check after a device fault.
  std::string provoker;   ///< The library to preload, for a provoked trial.
  std::string recorder;   ///< The library that notes a traced trial's launches on the GPU.
  bool dumps_when_traced = false;           ///< With that, the driver also dumps a fault, without --gpu-dump.
  bool traces_gpu = false;                  ///< The trial's record gets what that has noted.
  fs::path python_hooks;                    ///< A folder for the front of PYTHONPATH.
  std::optional<UsualOutput> usual_output;  ///< Nothing while that is being learnt.
  KeptFileRules keeping;
  fs::path input;   ///< Empty for none.
  Strings project;  ///< The folders and files in which to see what a trial uses.
  std::optional<FencePlan> fence;
  Strings secrets;                 ///< The values of inherited variables that must not reach the store.
  bool watches_files = false;      ///< Also where it is neither traced nor fenced.
  bool chooses_hash_seed = false;  ///< Its first Python gets the trial's seed for its hashes.
  std::string pinned_seed;         ///< Takes the place of each trial's own.
  std::string skipped;             ///< As in Counting.
  bool lists_tests = false;        ///< As in Workload.
  bool is_server = false;          ///< Its first process is runtime/server_host.c.
  fs::path footprint;              ///< The first trial that faults writes its Footprint there.
  std::optional<WarmStart> warm;
};

/// How trials are sent to a cluster.
struct SlurmPlan {
  Strings options;  ///< The user's, for sbatch.
  int batch = 10;   ///< The most trials in one task.
  int tasks = 8;    ///< The most tasks at once.
};

/// What one task of a job array is to run.
struct Batch {
  int jobs = 1;
  std::map<int, Launch> launches;  ///< By arm.
  std::vector<TrialRequest> trials;
};

}  // namespace crashrate
