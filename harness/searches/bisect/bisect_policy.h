#pragma once

#include "searches/bisect/bisect.h"
#include "searches/bisect/version_counts.h"
#include "stats/version_search.h"

namespace crashrate {

/// Runs trials for as long as the search wants a version that is ready. It then lets them finish, so that
/// nothing is installed while a trial runs. It keeps the counts and probabilities in the rows up to date.
class BisectPolicy final : public Policy {
 public:
  using Edge = stats::VersionSearch::Edge;

  BisectPolicy(std::vector<VersionRow>& rows, double gamma, std::int64_t cap);

  std::optional<int> next() override;
  void observe(const Observation& trial) override;
  /// Trials under way may finish, since each is of use whatever the answer so far.
  bool decided() const override { return false; }

  /// The version for the next trial. It stays chosen while it is being installed.
  int wanted();
  /// If it `needs_check`, it is ready only up to its first usable trial, whose libraries are then checked.
  void set_ready(int version, bool ready, bool needs_check);
  /// It would not install, build or load.
  void set_aside(int version, const std::string& why);

  void add_known(int version, const Known& known);
  /// Trials of earlier runs count only once this run has seen the fault: the workload may have been mended
  /// in a file that is not tracked.
  void add_stored(int version, const Observation& trial);
  void add_started(std::int64_t trials) { started_ += trials; }

  [[nodiscard]] bool is_over() const { return search_.usable() < 2 || search_.finding(); }
  [[nodiscard]] bool is_at_cap() const { return started_ >= cap_; }
  /// Nothing if fewer than two versions are usable.
  std::optional<stats::VersionSearch::Finding> finding();

  /// Where the fault seems never to change, it may have turned into another. If that could be, this starts
  /// again with one fault as the target, and returns true.
  bool follow_one_fault(bool has_match);
  /// Whether, on the side of the edge that lacks the fault, another has taken its place.
  [[nodiscard]] bool is_replaced(const Edge& edge) const;

  [[nodiscard]] const TargetFault& target() const { return target_; }
  [[nodiscard]] const std::vector<VersionCounts>& counts() const { return counts_; }

 private:
  struct Version {
    bool ready = false;
    bool needs_check = false;
    std::string obstacle;
    std::vector<Observation> stored;  ///< Not yet counted.
  };

  void update(int version);
  void update_probabilities();

  std::vector<VersionRow>& rows_;
  double gamma_;
  std::int64_t cap_;
  std::vector<Version> versions_;
  std::vector<VersionCounts> counts_;
  TargetFault target_;
  stats::VersionSearch search_;
  std::optional<int> wanted_;
  std::int64_t started_ = 0;
  bool seen_fault_ = false;
};

}  // namespace crashrate
