#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/conditions.h"
#include "model/match.h"
#include "model/packages.h"
#include "model/stack.h"

namespace crashrate {

enum class Expect : std::uint8_t { clean, faults };
constexpr auto names(Expect /*tag*/) {
  return std::to_array<std::string_view>({"clean", "faults"});
}

/// A library that a C++ repro is compiled against.
enum class Use : std::uint8_t { torch, cuda, cudnn, cufft };
constexpr auto names(Use /*tag*/) {
  return std::to_array<std::string_view>({"torch", "cuda", "cudnn", "cufft"});
}

/// Whether any is one of NVIDIA's, which unlike torch are of no use without a GPU.
bool calls_cuda(const std::vector<Use>& uses);

enum class GateKind : std::uint8_t {
  max_rate,  ///< For a case that must not fault.
  tolerate,  ///< For a known crash that must not get worse.
};
constexpr auto names(GateKind /*tag*/) {
  return std::to_array<std::string_view>({"max-rate", "tolerate"});
}

/// A test that sets its own number of trials.
struct Gate {
  GateKind kind = GateKind::max_rate;
  double rate = 0;
  /// For a known crash: the rate that every other bug must be shown to be below. 0 for none. With `max_rate`,
  /// the known bug itself is not judged.
  double other_rate = 0;
};

inline constexpr std::string_view default_variant = "default";
inline constexpr std::string_view shipped_origin = "(shipped)";
inline constexpr int most_jobs = 512;
inline constexpr std::int64_t most_trials = 1'000'000'000;
inline constexpr std::int64_t largest_seed = std::int64_t{1} << 62;

/// How a candidate of a C++ reduction is built.
struct DraftBuild {
  fs::path folder;          ///< Takes the place of the cache. Empty for any other source.
  UserCode prelude;         ///< Includes of the source's that are precompiled.
  bool is_checked = false;  ///< With warnings and sanitizers.
};

/// What makes a workload a server.
struct Serving {
  std::string client;  ///< For a shell. Empty for any other workload.
  std::string ready;   ///< An address, or a text that the server prints.
  UserCommand items;   ///< What `items_word` stands for in the client.
};

inline constexpr std::string_view items_word = "{items}";

/// What a trial runs.
struct Workload {
  fs::path directory;  ///< Where it runs. Empty for a fresh folder in each trial.
  fs::path source;     ///< Exactly one of `source` and `command` is set.
  UserCommand command;
  UserParams params;
  UserVariables env;
  Strings imports;  ///< Imported in order before a Python source.
  Strings preload;
  std::optional<std::vector<Use>> uses;  ///< Read from the includes when absent.
  std::optional<bool> gpu;               ///< Follows from `uses` when absent.
  UserCommand arguments;                 ///< For a source, before its parameters.
  fs::path input;                        ///< Each trial's standard input. Empty for none.
  /// For a reduced source, which lies in the store: the path in the user's project at which it runs.
  fs::path place;
  Strings pinned;  ///< The names in `env` of seeds that a search has fixed.
  Serving serving;
  DraftBuild draft;
  bool lists_tests = false;     ///< Its trials keep the names of the GoogleTest tests that they have begun.
  bool has_given_jobs = false;  ///< So no search runs more of its trials at once.

  /// Where the source is, as its trials and its reports see it.
  [[nodiscard]] const fs::path& source_place() const { return place.empty() ? source : place; }
};

/// A commit of the user's repository, in a folder of its own.
struct Checkout {
  fs::path repository;
  std::string commit;
  std::string build;  ///< For a shell.
  Strings carried;    ///< The files that it gets from the user's own checkout, relative to the repository.
  std::string built_for;    ///< A digest of what else the build depends on.
  bool runs_at_top = true;  ///< A case that names no folder then runs there, and not in a fresh one.
};

/// How a project is built before its trials.
struct Build {
  std::string command;  ///< For a shell. Empty for a checkout that needs no build.
  fs::path folder;      ///< The project's top.
  /// Set for a copy of the project, which is built only once. It holds what is known of that build.
  fs::path notes;
  fs::path unpacked;     ///< For a bundle's build, which is a stranger's code: where its files are.
  bool is_done = false;  ///< The run has trials of this build. This is never stored.
};

/// Where a bundle's own binaries wait, within `Build::notes`, in case its build fails.
inline constexpr auto binaries_folder = "binaries";

/// What it runs with.
struct Software {
  fs::path environment;               ///< A prefix, or a file that lists packages.
  std::optional<Requirements> needs;  ///< Takes its place, in a search that makes its own environments.
  std::string python;                 ///< The version for an environment that is built.
  std::string varied_package;         ///< In a bisection, the package whose libraries must be mapped.
  Strings varied_files;               ///< Or else those libraries themselves.
  std::optional<Checkout> checkout;   ///< The workload's paths in its repository then stand for those in it.
  std::optional<Build> build;
};

/// Which trials are run, and when they stop.
struct Schedule {
  std::optional<std::int64_t> trials;
  bool until_fault = false;
  std::optional<Gate> gate;  ///< With one, `trials` is only a cap.
  bool searched = false;     ///< A search decides how many trials it gets.
  bool extended = false;     ///< `trials` was raised after its results were seen.
  std::optional<Seconds> time_budget;
  std::optional<std::int64_t> seed;  ///< Drawn at random for the run when absent.
  bool spread = true;                ///< Trials at once get a GPU each.
  bool impatient = false;            ///< It gives up if its first few trials all fail.
};

/// What counts as the fault, and whether that is expected.
struct Counting {
  Expect expect = Expect::clean;
  std::vector<Match> match;
  std::vector<Match> allow;
  std::string reached;
  std::string skipped;  ///< A trial that passes and has printed this was not run.
  /// The line of Python that once crashed, by its file's name. Many fixes make it raise an exception instead,
  /// so that counts as a pass.
  SourceLine suspect_line;
  std::optional<UsualOutput> usual_output;  ///< That of another case, to which this one is held.
  bool has_own_output = false;              ///< It is never held to another's.
};

/// What is done about a trial that faults.
struct AfterFault {
  bool diagnose = false;
  Strings collect;
  bool core = false;
  bool repeat_device_faults = false;  ///< Provoked trials go on after one.
  std::int64_t keep_limit = std::int64_t{4} << 30;
};

/// One variant of one target, with the user's flags applied. Its paths are absolute.
struct Case {
  std::string name;
  std::string variant{default_variant};
  std::string title;
  Strings upstream;
  std::string status;  ///< What happened when its authors ran it. A variant does not inherit it.
  fs::path file;       ///< The case file, if it came from one.
  std::string origin;  ///< Where that file or its source is, within its project. Empty for a command.
  Workload work;
  Software software;
  TrialOptions options;
  Schedule schedule;
  Counting counting;
  AfterFault after_fault;
  Fencing fence;
};

/// "name", or "name:variant".
std::string label(const Case& spec);

/// The folder that it runs in. If each trial gets a fresh one, that of its case file.
fs::path home_folder(const Case& spec);

/// The path that a word of its command stands for: beside its case file, or else in that folder.
fs::path path_named(const Case& spec, const std::string& word);

/// Its command, or its source with its arguments, for a reader.
std::string command_line(const Workload& work);
/// The client's command as a user would type it, with its items.
std::string client_line(const Serving& serving);

/// Calls `edit` on each word of the command, on the client, and on each argument, parameter, variable and
/// preload.
void edit_texts(Workload& work, const std::function<void(std::string&)>& edit);

/// Whether its fault is no surprise.
bool is_known_crash(const Case& spec);

/// Whether the parameter reaches the workload: a source gets all, and a command those that it names.
bool receives_param(const Case& spec, const std::string& name);

/// How many trials a plain run takes; nothing if that is decided as it goes.
std::optional<std::int64_t> planned_trials(const Case& spec);

/// A base for seeds that the case's own trials do not use, and that still fit 32 bits if theirs do.
std::int64_t fresh_seed(const Case& spec);

/// What a trial means for its case.
enum class Role : std::uint8_t {
  clean,    ///< It passed.
  fault,    ///< It is the fault that the case looks for.
  allowed,  ///< Another known ending, which the case's `allow` selects.
  other,    ///< It ended badly in some other way.
  not_run,
};
constexpr auto names(Role /*tag*/) {
  return std::to_array<std::string_view>({"clean", "fault", "allowed", "other", "not_run"});
}

/// What one trial, or all those of an arm, tell a search.
enum class Shows : std::uint8_t {
  fault,
  no_fault,  ///< It passed, or failed after the reached text: many fixes turn a crash into an exception.
  nothing,   ///< It is set aside. A version that cannot be imported might still have the crash.
};

Shows what_it_shows(Role role, Outcome outcome, const Case& spec);

}  // namespace crashrate
