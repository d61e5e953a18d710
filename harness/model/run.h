#pragma once

#include <string>
#include <vector>

#include "model/case.h"
#include "model/operator_call.h"

namespace crashrate {

/// Counts of one arm's trials.
class Tally {
 public:
  void add(Outcome outcome, int signal, Role role, std::int64_t count = 1);

  std::int64_t of(Outcome outcome) const { return outcomes_.at(static_cast<int>(outcome)); }
  std::int64_t of(Role role) const { return roles_.at(static_cast<int>(role)); }
  [[nodiscard]] std::int64_t finished() const { return finished_; }
  /// The denominator of every rate: those that reached their workload.
  [[nodiscard]] std::int64_t trials() const { return finished_ - of(Outcome::not_run); }
  [[nodiscard]] std::int64_t exit_139() const { return exit_139_; }
  /// The trials that failed, and are not the fault.
  [[nodiscard]] std::int64_t mere_failures() const { return mere_failures_; }

 private:
  std::array<std::int64_t, names(Outcome{}).size()> outcomes_{};
  std::array<std::int64_t, names(Role{}).size()> roles_{};
  std::int64_t finished_ = 0;
  std::int64_t exit_139_ = 0;
  std::int64_t mere_failures_ = 0;
};

/// The trials of one arm that ended in the same way, other than by passing. A trial with several crashes is
/// in the group of each.
struct Group {
  Role role = Role::other;
  std::int64_t count = 0;
  std::int64_t first_trial = 0;
  Ending ending;               ///< That of the first trial.
  std::string bug;             ///< Shared by the groups that are taken to be one bug.
  std::int64_t bug_count = 0;  ///< The trials in all of those that have this role.
};

/// Why an arm has the number of trials that it has, which decides the interval that is valid for it.
enum class Stop : std::uint8_t {
  unfinished,   ///< Still running, or interrupted.
  planned,      ///< It ran the number that was fixed in advance.
  first_fault,  ///< It ran until the first fault.
  adaptive,     ///< A search or a gate had seen enough of it.
  time_budget,
  stalled,      ///< The time budget ran out while a trial had been running far longer than any other.
  no_progress,  ///< Too many trials in a row neither passed nor were the fault.
  skipped,
  once,  ///< It is one occurrence, which was seen and not sampled, and so says nothing of a rate.
};
constexpr auto names(Stop /*tag*/) {
  return std::to_array<std::string_view>({"unfinished", "planned", "first-fault", "adaptive", "time-budget",
                                          "stalled", "no-progress", "skipped", "once"});
}

/// Whether a gate, a case or a whole run went as it should. The exit code and CI's reports follow from it.
enum class Status : std::uint8_t { inconclusive, passed, failed, skipped };
constexpr auto names(Status /*tag*/) {
  return std::to_array<std::string_view>({"inconclusive", "passed", "failed", "skipped"});
}

struct GateResult {
  Status verdict = Status::inconclusive;
  std::string signature;  ///< Of the new crash that failed it, if one did.
};

/// Extra trials with no tracing, which are never pooled with the arm's own.
struct UntracedCheck {
  std::string run;  ///< The stage that holds them.
  std::int64_t faults = 0;
  std::int64_t trials = 0;
  bool differs = false;  ///< Their rate is shown not to be the arm's.
};

/// What a rerun of a fault under a checker showed.
struct Diagnosis {
  std::string method;
  bool faulted_again = false;
  std::string kernel;  ///< Empty if none was named.
  std::string error;
  std::string report;
  std::string bug;               ///< The one that was rerun.
  std::optional<Frame> culprit;  ///< The code that misused the heap.
  SourceLine line;               ///< The line of Python that the rerun points at, if any.
  bool is_foreign_call = false;  ///< The culprit is the C library, called through ctypes or cffi.
  std::optional<GpuMistake> mistake;
  std::string obstacle;  ///< Why the rerun says nothing, if it did not get as far as the fault.
};

struct Source {
  std::string path;
  UserCode text;
};

/// A trial that ran far longer than the others, and was ended for want of time. It is not counted.
struct CutTrial {
  std::int64_t number = 0;
  Seconds duration{};
  Ending ending;  ///< Where it stood, as if it had hung.
};

/// What a build read and made in its project.
struct BuildRecord {
  std::vector<UsedFile> inputs;  ///< No copies are kept. It is empty if they were too many, or not seen.
  /// The tracked sources of compiled code that it did not read, as when it had compiled them before.
  std::vector<UsedFile> unread_sources;
  Strings made;         ///< Files, and folders that it moved into place.
  std::string failure;  ///< Why a bundle's own binaries stand in for it.
};

/// The state of the repository that a run was started in.
struct Revision {
  Identifier hash;
  bool dirty = false;  ///< A tracked file had changes.
};

/// When a case that has failed began to fail.
struct Onset {
  std::string green_run;  ///< The last in which it passed.
  std::string red_run;    ///< The first after that in which it failed.
  std::optional<Revision> green;
  std::optional<Revision> red;
  Strings differing;    ///< The names of the packages and conditions that those two did not share.
  UserCommand command;  ///< That takes it from here.
};

/// All that is known of an arm besides its counts and conditions.
struct ArmDetails {
  std::vector<Finding> findings;
  Strings notes;     ///< What could not be seen or kept, as sentences.
  Strings mixtures;  ///< A sentence for each library that was not the same in all its trials.
  std::vector<Refusal> refusals;
  std::optional<Diagnosis> diagnosis;
  std::optional<UntracedCheck> untraced;
  Variables code;               ///< By path, a digest of each program, library and project file that it used.
  GateResult ruling;            ///< Of its gate. A known crash without one can still fail on a new signature.
  Strings own_libraries;        ///< In a bisection, the libraries of its version.
  std::vector<Source> sources;  ///< As they were when it ran, for reports.
  Strings build_flags;          ///< Those that do not depend on where its libraries are.
  Strings indexes;              ///< Where its environment's file sent pip, as options.
  Identifier release_matters_in;  ///< Another release of this package does not have the commonest bug.
  std::optional<CutTrial> cut;
  BuildRecord built;
  std::optional<Onset> onset;
  std::optional<OperatorAtFault> operator_at_fault;
  std::optional<UsualOutput> usual_output;
  bool has_ranks = false;
  Strings nodes;  ///< Those that its notes name, so that they can be masked.
};

/// The counted trials that ran on one node and GPU.
struct Place {
  std::string node;
  std::string gpu;
  Tally tally;
};

/// One case and variant within a run.
struct Arm {
  Case spec;
  Conditions conditions;
  Stop stop = Stop::unfinished;
  std::string reason;  ///< Why it was skipped.
  ArmDetails details;
  Tally tally;
  /// Trials that started after the one that decided the arm, or after one that has not finished. Counting
  /// them would favour whichever outcome is quicker.
  Tally uncounted;
  std::vector<Group> groups;  ///< The faults first; then by bug, the largest first.
  std::vector<Place> places;  ///< Empty if all ran on this machine, with its GPUs shared.
  Seconds busy{};             ///< The time of all its trials together.

  [[nodiscard]] std::int64_t faults() const { return tally.of(Role::fault); }
};

/// A search as it is stored. Only searches/ knows what is in the plan and the answer, which are JSON.
struct StoredSearch {
  std::string kind;  ///< The command that made it.
  std::string plan = "{}";
  std::string answer = "{}";
};

struct Run {
  std::string id;  ///< A stage of another run has that run's id, a dot and its own name.
  Seconds started{};
  UserCommand command_line;
  std::string version;  ///< Of the program that made it.
  double confidence = 0;
  StoredSearch search;
  std::vector<Arm> arms;
};

inline bool is_stage(const std::string& run_id) {
  return contains(run_id, ".");
}

enum class Verdict : std::uint8_t { clean, faults, failed, inconclusive, skipped };
constexpr auto names(Verdict /*tag*/) {
  return std::to_array<std::string_view>({"clean", "faults", "failed", "inconclusive", "skipped"});
}

Verdict verdict_of(const Arm& arm);

/// Whether --check-output could not learn what is usual.
bool is_unchecked(const Arm& arm);

/// Whether any of its extra trials without tracing was the fault.
bool faulted_untraced(const Arm& arm);

/// Whether any trial ended in a way that its case does not expect.
bool has_surprise(const Arm& arm);

/// For an arm of a plain run.
Status status_of(const Arm& arm);

/// The group that best shows why the arm is not as expected; null if there is none.
const Group* surprising_group(const Arm& arm);

/// Null unless it was this group's bug that was rerun under a checker.
const Diagnosis* diagnosis_of(const Arm& arm, const Group& group);

/// Whether the arm breaks `--no-skips`. A runner that loses its GPU midway has skipped the rest of a case,
/// and so has a case that showed nothing in its time.
bool has_skips(const Arm& arm);

/// Every trial that finished, counted or not.
std::int64_t trials_in(const Run& run);

/// Whether it stopped before the end that was planned for it.
bool is_cut_short(const Arm& arm);

}  // namespace crashrate
