#pragma once

#include <map>

#include "campaign/policy.h"
#include "model/conditions.h"
#include "stats/clustering.h"

namespace crashrate {

/// What a bisection is looking for.
struct Quarry {
  /// Whether another kind of fault counts as free of this one. At first it is set aside, since it may come
  /// before the fault could.
  bool tells_faults_apart = false;
  std::string signature;  ///< Then, the one that is the fault. Empty for whatever the case matches.

  [[nodiscard]] Evidence evidence_of(const Observation& trial) const;
};

/// All that is known of one version, kept so that it can be counted for any quarry.
class VersionEvidence {
 public:
  void add(const Observation& trial);
  void add_earlier(const Observation& trial, std::int64_t count);

  [[nodiscard]] stats::Count count(const Quarry& quarry) const;
  [[nodiscard]] std::int64_t earlier() const { return earlier_; }

  /// Whether so many of its trials were set aside that it is not worth more.
  [[nodiscard]] bool is_unusable(const Quarry& quarry) const;

  /// The counts of the signatures that the case matches.
  [[nodiscard]] std::map<std::string, std::int64_t> signatures() const;

  /// Crashes and hangs other than the quarry, among all of its trials.
  [[nodiscard]] stats::Count other_faults(const Quarry& quarry) const;

  [[nodiscard]] const stats::Streaks& streaks() const { return streaks_; }

 private:
  void tally(const Observation& trial, std::int64_t count);

  std::vector<std::pair<Observation, std::int64_t>> kinds_;
  std::int64_t all_ = 0;
  std::int64_t earlier_ = 0;
  stats::Streaks streaks_;
};

/// Why the trials did not run on the version's own libraries; empty if they did.
std::string mapping_problem(const Words& own, const std::vector<Library>& mapped);

}  // namespace crashrate
