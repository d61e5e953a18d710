#pragma once

#include <map>

#include "campaign/policy.h"
#include "searches/bisect/bisect.h"
#include "stats/clustering.h"

namespace crashrate {

/// What a bisection is looking for.
struct TargetFault {
  /// Whether another kind of fault counts as free of this one. At first it is set aside, since it may come
  /// before the fault could.
  bool tells_faults_apart = false;
  std::vector<BugKey>
      bug;  ///< If so, the ways in which the target ends. Empty for whatever the case matches.

  [[nodiscard]] Shows judge(const Observation& trial) const;
};

/// The trials of one version, kept so that they can be counted again for another target.
class VersionCounts {
 public:
  void add(const Observation& trial);
  void add_earlier(const Observation& trial, std::int64_t count);

  [[nodiscard]] stats::Count count(const TargetFault& target) const;
  [[nodiscard]] std::int64_t earlier() const { return earlier_; }

  /// Whether so many of its trials were set aside that it is not worth more.
  [[nodiscard]] bool is_unusable(const TargetFault& target) const;

  /// The endings that the case matches, with their counts.
  [[nodiscard]] std::vector<Group> faults() const;
  /// The keys of those that are its commonest bug.
  [[nodiscard]] std::vector<BugKey> commonest_bug() const;

  /// Crashes and hangs other than the target, among all of its trials.
  [[nodiscard]] stats::Count other_faults(const TargetFault& target) const;

  [[nodiscard]] const stats::Streaks& streaks() const { return streaks_; }

 private:
  void tally(const Observation& trial, std::int64_t count);

  std::vector<std::pair<Observation, std::int64_t>> kinds_;
  std::int64_t all_ = 0;
  std::int64_t earlier_ = 0;
  stats::Streaks streaks_;
};

bool come_in_streaks(std::span<const VersionCounts> counts);

/// Why the trials did not run on the version's own libraries; empty if they did.
std::string mapping_problem(const Strings& own, const std::vector<Library>& mapped);

/// The oldest and the newest usable version that faulted, if they have no bug in common.
std::optional<std::pair<int, int>> ends_that_fault_differently(std::span<const VersionRow> rows,
                                                               std::span<const VersionCounts> counts);

/// The reasons to doubt a bisection's answer, as sentences.
Strings bisection_warnings(const Run& run, const Bisection& result, std::span<const VersionCounts> counts,
                           const TargetFault& target, bool confirmed);

}  // namespace crashrate
