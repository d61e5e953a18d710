#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/case.h"
#include "model/conditions.h"

namespace crashrate {

/// Counts of one arm's trials.
class Tally {
 public:
  void add(Outcome outcome, int signal, Role role, std::int64_t count = 1);

  [[nodiscard]] std::int64_t of(Outcome outcome) const;
  [[nodiscard]] std::int64_t of(Role role) const;
  [[nodiscard]] std::int64_t finished() const { return finished_; }
  /// The denominator of every rate: those that reached their workload.
  [[nodiscard]] std::int64_t trials() const { return finished_ - of(Outcome::not_run); }
  [[nodiscard]] std::int64_t exit_139() const { return exit_139_; }

 private:
  std::array<std::int64_t, names(Outcome{}).size()> outcomes_{};
  std::array<std::int64_t, names(Role{}).size()> roles_{};
  std::int64_t finished_ = 0;
  std::int64_t exit_139_ = 0;
};

/// The trials of one arm that ended in the same way, other than by passing.
struct Group {
  Role role = Role::other;
  std::int64_t count = 0;
  std::int64_t first_trial = 0;
  Ending ending;  ///< That of the first trial.
};

/// Why an arm has the number of trials that it has, which decides the interval that is valid for it.
enum class Stop : std::uint8_t {
  unfinished,   ///< Still running, or interrupted.
  planned,      ///< It ran the number that was fixed in advance.
  first_fault,  ///< It ran until the first fault.
  time_budget,
  no_progress,  ///< Too many trials in a row neither passed nor were the fault.
  skipped,
};
constexpr auto names(Stop /*tag*/) {
  return std::to_array<std::string_view>(
      {"unfinished", "planned", "first-fault", "time-budget", "no-progress", "skipped"});
}

/// One case and variant within a run.
struct Arm {
  Case spec;
  Conditions conditions;
  Stop stop = Stop::unfinished;
  std::string reason;  ///< Why it was skipped.
  Tally tally;
  std::int64_t uncounted =
      0;  ///< Trials that started after the one that decided the arm, and are not in the tally.
  std::vector<Group> groups;  ///< The faults first, and the largest first.
};

struct Run {
  std::string id;
  std::string kind;  ///< The command that made it.
  Seconds started{};
  Words command_line;
  std::string version;  ///< Of the program that made it.
  double confidence = 0;
  std::vector<Arm> arms;
};

enum class Verdict : std::uint8_t { clean, faults, failed, inconclusive, skipped };
constexpr auto names(Verdict /*tag*/) {
  return std::to_array<std::string_view>({"clean", "faults", "failed", "inconclusive", "skipped"});
}

Verdict verdict_of(const Arm& arm);

/// Whether any trial ended in a way that its case does not expect.
bool has_surprise(const Arm& arm);

/// Whether every arm came to the end that was planned for it.
bool is_complete(const Run& run);

}  // namespace crashrate
