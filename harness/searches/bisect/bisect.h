#pragma once

#include "environments/git.h"
#include "searches/bisect/boundary_checks.h"
#include "searches/compare/compare.h"

namespace crashrate {

/// Trials of one version that the user ran elsewhere.
struct Known {
  std::string version;
  std::int64_t faults = 0;
  std::int64_t trials = 0;
};

struct BisectOptions {
  static constexpr std::int64_t usual_cap = 5000;

  bool between_environments = false;
  double gamma = 0.99;  ///< The probability that an answer must reach.
  bool confirm = true;
  std::int64_t fewest_trials = 0;  ///< It goes on until it has run these, answer or not.
  bool reuse = false;
  std::int64_t disk_budget = std::int64_t{30} << 30;
  std::vector<Known> known;
};

/// Its cases are the versions in order, or else the good and the bad one of environments or commits.
struct BisectPlan : Plan {
  BisectOptions bisect;
  std::optional<GitHistory> git;

  /// The case of a version, or of a commit by its place in the history.
  [[nodiscard]] Case case_at(int version) const;
};

enum class BisectVerdict : std::uint8_t {
  inconclusive,
  introduced,
  fixed,
  window,
  fault_changed,
  no_change,
  no_fault
};
constexpr auto names(BisectVerdict /*tag*/) {
  return std::to_array<std::string_view>(
      {"inconclusive", "introduced", "fixed", "window", "fault-changed", "no-change", "no-fault"});
}

struct VersionRow {
  std::string name;
  int arm = -1;  ///< -1 if it was never needed.
  std::int64_t faults = 0;
  std::int64_t trials = 0;   ///< Those that the search used, with the earlier ones.
  std::int64_t earlier = 0;  ///< Known to the user or the store beforehand.
  std::int64_t others = 0;   ///< Crashes and hangs that are not the fault.
  std::string set_aside;     ///< Why it could not be used.
  bool confirmed = false;    ///< Its own libraries were seen mapped.
  double change_here = 0;    ///< The probability that the rate changes just before it.
  std::string about;         ///< A commit's subject and author.
  bool off_line = false;     ///< It is a commit that is not on the line of history that is being searched.

  /// A commit's hash is cut short.
  [[nodiscard]] std::string short_name() const { return about.empty() ? name : name.substr(0, 10); }
};

struct Change {
  BisectVerdict kind = BisectVerdict::introduced;
  int before = 0;  ///< Rows. Any on the line between the two were set aside.
  int after = 0;
  std::optional<Pairing> confirmation;
};

struct Bisection {
  BisectVerdict verdict = BisectVerdict::inconclusive;
  std::string reason = stopped_early;  ///< Why it is inconclusive.
  double posterior = 0;
  std::vector<VersionRow> versions;
  std::vector<Change> changes;
  std::vector<BoundaryCheck> checks;  ///< Every one that was begun.
  std::vector<int> merges;  ///< The rows of the merges that brought the change in, the outermost first.
  Strings warnings;
};

STORED_FIELDS(Known, version, faults, trials)
STORED_FIELDS(BisectOptions, between_environments, gamma, confirm, reuse, disk_budget, known, fewest_trials)
STORED_FIELDS(Commit, hash, parents, author, subject)
STORED_FIELDS(GitHistory, repository, commits, good)
STORED_FIELDS(BisectPlan, bisect, git)
STORED_FIELDS(VersionRow, name, arm, faults, trials, earlier, others, set_aside, confirmed, change_here,
              about, off_line)
STORED_FIELDS(Change, kind, before, after, confirmation)
STORED_FIELDS(Bisection, verdict, reason, posterior, versions, changes, checks, warnings, merges)

/// The terms of a search that builds an environment for each step.
InstallTerms terms_for(const BisectOptions& options);

/// A result for each arm, with its variant as its `name`.
Json arms_as_versions(const Run& run);

/// Finds where along the plan's versions the fault came or went.
class BisectVersions final : public SearchOf<BisectVersions, BisectPlan, Bisection> {
 public:
  static constexpr auto command = "bisect";
  static constexpr auto answer_key = "bisection";

  bool owns_plan() const override { return !plan.bisect.between_environments; }
  std::optional<std::string_view> verdict() const override { return name_of(answer.verdict); }
  Strings summary(const Run& run) const override;
  Strings local_notes() const override;
  Document sections(const Run& run, Detail detail) const override;
  int subject(const Run& run) const override;
  bool lists_every_arm() const override { return false; }
  LiveView live_view(const Run& run, int latest_arm) const override;
  InstallTerms install_terms() const override { return terms_for(plan.bisect); }
  NextStep next_step(const Run& run) const override;
  void allow_more(const Run& run, std::int64_t trials) override;

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;
};

}  // namespace crashrate
