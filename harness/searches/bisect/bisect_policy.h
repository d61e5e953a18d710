#pragma once

#include <deque>
#include <random>

#include "searches/bisect/bisect.h"
#include "searches/bisect/version_counts.h"
#include "stats/version_search.h"

namespace crashrate {

/// Runs trials for as long as the search wants a version that is ready. It then lets them finish, so that
/// nothing is installed while a trial runs. It keeps the result's rows and checks up to date.
class BisectPolicy final : public Policy {
 public:
  /// `alpha` is for the check of a boundary.
  BisectPolicy(const BisectPlan& plan, double alpha, Bisection& result);

  std::optional<int> next() override;
  void observe(const Observation& trial) override;
  /// Trials under way may finish, since each is of use whatever the answer so far.
  bool decided() const override { return false; }

  /// The version for the next trial. It stays chosen while it is being installed.
  int wanted();
  /// The other half of its pair, which must stay installed; -1 if there is none.
  [[nodiscard]] int partner_of(int version) const;
  /// If it `needs_check`, it is ready only up to its first usable trial, whose libraries are then checked.
  void set_ready(int version, bool ready, bool needs_check);
  /// From now on it searches only these versions, until an answer has the probability `gamma`.
  void follow_line(const std::vector<int>& line, double gamma);
  /// See stats::VersionSearch.
  void set_cost_of_new(double trials) { search_.set_cost_of_new(cost_of_new_ = trials); }

  /// It would not install, build or load.
  void set_aside(int version, const std::string& why);

  void add_known(int version, const Known& known);
  /// Trials of earlier runs count only once this run has seen the fault: the workload may have been mended
  /// in a file that is not tracked.
  void add_stored(int version, const Observation& trial);
  void add_started(std::int64_t trials) { started_ += trials; }

  [[nodiscard]] bool is_over() const;
  [[nodiscard]] bool is_at_cap() const { return started_ >= cap_; }
  /// The edge that the search points at, if its check has neither confirmed it nor failed.
  [[nodiscard]] std::optional<Edge> edge_to_check() const;
  [[nodiscard]] std::optional<Edge> unconfirmed(const std::vector<Edge>& edges) const {
    return options_.confirm ? checks_.first_unconfirmed(edges, target_.tells_faults_apart) : std::nullopt;
  }
  [[nodiscard]] const BoundaryCheck* check_of(const Edge& edge) const {
    return checks_.find(edge, target_.tells_faults_apart);
  }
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

  struct Planned {
    int version = 0;
    int check = -1;  ///< If it is half of a pair.
    bool ends_pair = false;
  };

  [[nodiscard]] bool has_failed(const Edge& edge) const;
  void restart();
  void plan_trials();
  void update(int version);
  void update_probabilities();

  std::vector<VersionRow>& rows_;
  const BisectOptions& options_;
  std::int64_t cap_;
  double gamma_ = options_.gamma;
  double cost_of_new_ = 0;
  std::vector<Version> versions_;
  std::vector<VersionCounts> counts_;
  TargetFault target_;
  stats::VersionSearch search_;
  BoundaryChecks checks_;
  std::mt19937_64 random_;
  std::deque<Planned> planned_;
  std::deque<Planned> under_way_;
  Shows first_of_pair_ = Shows::nothing;
  std::int64_t started_ = 0;
  bool seen_fault_ = false;
};

}  // namespace crashrate
