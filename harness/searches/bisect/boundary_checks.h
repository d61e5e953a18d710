#pragma once

#include <optional>
#include <vector>

#include "searches/compare/compare.h"
#include "stats/version_search.h"

namespace crashrate {

using Edge = stats::VersionSearch::Edge;

/// Pairs of trials on the two sides of one edge.
struct BoundaryCheck {
  int before = 0;
  int after = 0;
  bool rises = false;
  bool of_one_fault = false;  ///< TargetFault::tells_faults_apart, as the pairs were judged.
  Pairing pairing;

  [[nodiscard]] bool is_confirmed() const { return pairing.verdict != CompareVerdict::inconclusive; }
};
STORED_FIELDS(BoundaryCheck, before, after, rises, of_one_fault, pairing)

/// The posterior takes trials to be independent, and crashes that come in bursts mislead it. So an edge
/// counts only once it has also won a paired test, which needs no such thing: the order within a pair is
/// random, so a burst is as likely to hit either side. A test is never started afresh, and each further edge
/// that is tried must clear a higher bar.
class BoundaryChecks {
 public:
  /// It keeps `checks` up to date.
  BoundaryChecks(std::vector<BoundaryCheck>& checks, double alpha) : checks_(checks), alpha_(alpha) {}

  /// Null if it has not been begun.
  [[nodiscard]] const BoundaryCheck* find(const Edge& edge, bool of_one_fault) const;
  [[nodiscard]] std::optional<Edge> first_unconfirmed(const std::vector<Edge>& edges,
                                                      bool of_one_fault) const;

  /// The index of the edge's check, which is begun if need be.
  int begin(const Edge& edge, bool of_one_fault);
  /// `own` is what the trial of `version` showed. Faults `in_streaks` may be one version's own, which no
  /// order evens out, so they must give twice the evidence.
  void add_pair(int check, int version, Shows own, Shows other, bool in_streaks);

 private:
  std::vector<BoundaryCheck>& checks_;
  double alpha_;
};

}  // namespace crashrate
