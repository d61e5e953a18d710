#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "base/text.h"
#include "base/time.h"
#include "model/fence.h"
#include "model/gpu_trace.h"
#include "model/gpu_work.h"
#include "model/library.h"
#include "model/ranks.h"
#include "model/stack.h"
#include "model/wrong_result.h"

namespace crashrate {

/// How a trial ended. It has the first of these that fits.
enum class Outcome : std::uint8_t { not_run, gpu_fault, crashed, hung, wrong_result, killed, failed, passed };
constexpr auto names(Outcome /*tag*/) {
  return std::to_array<std::string_view>(
      {"not_run", "gpu_fault", "crashed", "hung", "wrong_result", "killed", "failed", "passed"});
}

/// The outcomes that count as faults unless `--match` says otherwise.
constexpr bool is_fault(Outcome outcome) {
  return outcome == Outcome::crashed || outcome == Outcome::gpu_fault || outcome == Outcome::hung ||
         outcome == Outcome::wrong_result;
}

/// How the harness learnt of a signal, or of the job itself.
enum class Observed : std::uint8_t {
  signal,
  exit_code,
  descendant,
  tracer,  ///< A thread faulted, but another thread's exit won.
  live,    ///< This and the next two are what `inspect` was given.
  core,
  log,
};
constexpr auto names(Observed /*tag*/) {
  return std::to_array<std::string_view>(
      {"signal", "exit-code", "descendant", "tracer", "live", "core", "log"});
}

struct TrialRequest {
  std::int64_t sequence = 0;  ///< Its place in the order in which the run's trials were started.
  int arm = 0;
  std::int64_t number = 0;  ///< Counts from 1 within the arm.
  std::int64_t seed = 0;
};

/// PYTHONHASHSEED takes 32 bits, and 0 would turn the mixing off.
inline std::string hash_seed_for(std::int64_t seed) {
  return std::to_string(((seed - 1) % 0xFFFF'FFFF) + 1);
}

/// The start and the end of what a trial wrote to standard output and standard error.
struct Output {
  std::string head;
  std::int64_t omitted = 0;  ///< Bytes between the two.
  std::string tail;
};

/// Both ends, with a line for the gap.
inline std::string joined(const Output& output) {
  return output.head + (output.omitted == 0 ? "" : fmt::format("\n[{} bytes omitted]\n", output.omitted)) +
         output.tail;
}

/// Which defect an ending is taken to come from. explain/bug.h makes these, and compares them.
struct BugKey {
  Identifier id;      ///< It holds no offset, so it survives a new build.
  Strings also;       ///< Other bugs that could end in this way, if they are known to be there.
  std::string place;  ///< For a fault among racing threads, the id that it has when no other thread is near.
  std::string exact;  ///< Set if the place has no name: an id that holds only within...
  std::string build;  ///< ...this build of the code.
  std::string symptom;  ///< How it went wrong in that place, such as by a null pointer. Empty if not known.
};

/// A file of the user's project that a trial read.
struct UsedFile {
  std::string path;
  std::string digest;        ///< Its SHA-256, which is the name of its copy in the store.
  std::string why_not_kept;  ///< If there is no copy.
};

/// Where those copies are, in the folder of a run's files.
inline constexpr auto used_files_folder = "used";

struct UsedFiles {
  std::vector<UsedFile> read;
  Strings folders_written;
  Strings other_texts;      ///< No part of the project, but it may have printed a secret from one.
  bool is_partial = false;  ///< There were too many files to see them all.
  bool was_watched = true;  ///< If not, only its standard input is known.
};

/// What the user's own Python, as far as a trial read it, is able to do.
struct OwnCode {
  Strings imports;  ///< The top-level modules.
  /// The first use of each thing with which a program can crash a correct library. Its `function` is the
  /// word.
  std::vector<CodePlace> hazards;
};

/// Which memory ran out.
NAMED_ENUM(Shortage, none, gpu,
           host,      ///< An allocation was refused.
           host_kill  ///< A process was killed to free some.
)

/// How a trial ended, and all that is known of why.
struct Ending {
  Outcome outcome = Outcome::passed;
  std::optional<int> exit_code;
  int signal = 0;        ///< What crashed or killed it; 0 if nothing did. Never the harness's own signal.
  int final_signal = 0;  ///< What it died of, where a handler turned `signal` into another.
  std::optional<Observed> observed;
  std::optional<std::uint64_t> address;  ///< That the fault touched.
  bool stack_overflow = false;
  std::optional<Phase> phase;
  std::vector<Process> processes;     ///< The one that crashed, or all those that hung with a culprit first.
  std::string cuda_error;             ///< The runtime's name for the sticky error of a gpu_fault.
  std::string message;                ///< The line of its output, or the reason, that best explains it.
  Identifier signature;               ///< Equal for trials that ended in the same way. Empty for a pass.
  std::string kernel;                 ///< Of a gpu_fault, if its output or the driver's dump names one.
  SourceLine kernel_line;             ///< Within that kernel, if the dump has it.
  bool was_dumped = false;            ///< The driver reported the gpu_fault as it wrote a GPU core dump.
  std::vector<LaunchPlace> launches;  ///< The last before a gpu_fault was reported, oldest first.
  std::vector<LaunchPlace> suspects;  ///< Those that may have faulted, or have not ended; one for each place.
  std::vector<CodePlace> printed_python;  ///< The Python stack in its output, as in PythonThread.
  bool was_sent = false;                  ///< Its signal came from kill or raise, and not from a fault.
  std::string test;                       ///< The test that its output blames, or shows to have been running.
  Strings tests_begun;                    ///< In order, if its launch lists tests.
  std::string last_words;  ///< What it printed just before it aborted, if no line of that is of a known form.
  Identifier exception;    ///< The type of the one that ended it, in Python or C++.
  Identifier sanitizer;    ///< Such as "AddressSanitizer: heap-buffer-overflow", if that report is its crash.
  Strings checked_lines;   ///< Those that match --check-output, until it is known what is usual.
  std::optional<WrongLine> wrong_line;
  std::optional<NanReport> nan;
  std::optional<OwnCode> own_code;  ///< Only where `used` is, and all of it is Python.
  /// Those that went wrong first, sorted. Empty if none is singled out; nothing if the job has no ranks.
  std::optional<Ranks> ranks;
  std::optional<RankFault> rank_fault;
  std::vector<RankPlace> places;  ///< For ranks that waited for each other. The largest group is first.
  Shortage shortage = Shortage::none;
  bool is_secondhand = false;  ///< Its message and stack are of a process that only noticed the failure.
  BugKey bug;
  std::vector<Ending> later;      ///< The crashes of other processes of the trial, in order.
  std::optional<UsedFiles> used;  ///< Only for a slot's first trial with this signature.
};

inline bool has_running_kernel(const Ending& ending) {
  return ending.outcome != Outcome::gpu_fault && !ending.suspects.empty();
}

/// Whether the host only shows what has happened on the GPU.
inline bool is_on_gpu(const Ending& ending) {
  return ending.outcome == Outcome::gpu_fault || has_running_kernel(ending);
}

/// The ending itself, and then the later crashes.
inline std::vector<const Ending*> endings_in(const Ending& ending) {
  std::vector all{&ending};
  for (const auto& crash : ending.later) all.push_back(&crash);
  return all;
}

/// The thread that faulted, or that a hang is attributed to. Null if there is no stack.
inline const Thread* culprit_of(const Ending& ending) {
  if (ending.processes.empty() || ending.processes.front().threads.empty()) return nullptr;
  const Thread& first = ending.processes.front().threads.front();
  return first.is_culprit && !first.frames.empty() ? &first : nullptr;
}

/// What one trial did with the project's files, and with the programs and libraries that it ran.
struct Touched {
  Variables read;  ///< By path, the file's identity as it was opened.
  Strings written;
  bool is_partial = false;
};

struct TrialRecord {
  TrialRequest request;
  Seconds started{};  ///< Since 1970.
  Seconds duration{};
  int slot = 0;
  std::string node;  ///< On a cluster.
  std::string gpu;   ///< Its CUDA_VISIBLE_DEVICES, where slots were spread. On a cluster, the card's UUID.
  Ending ending;
  Strings texts_seen;  ///< Those of Launch::watched_texts that it printed.
  Output output;
  std::vector<Strings> mapped;     ///< The libraries of each of its processes.
  Strings programs;                ///< Those that its processes ran.
  std::optional<Touched> touched;  ///< Nothing if its use of files was not watched.
  bool was_cut = false;            ///< The coordinator had it ended before its timeout.
  /// From a Slurm task, since the coordinator may have other files at those paths.
  std::optional<Examination> examination;
  std::vector<GpuTrace> gpu_traces;  ///< Of a trial that studies a fault. They are never stored.
  Strings files;                     ///< Those that were kept.
  Strings notes;                     ///< What could not be seen or kept, as sentences.
  std::vector<Refusal> refusals;
  std::string obstacle;  ///< Why no further trial should run on this machine, if anything.
};

}  // namespace crashrate
