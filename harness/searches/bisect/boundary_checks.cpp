#include "searches/bisect/boundary_checks.h"

#include <algorithm>
#include <cmath>

#include "stats/sequential.h"

namespace crashrate {

const BoundaryCheck* BoundaryChecks::find(const Edge& edge, bool of_one_fault) const {
  const auto found = std::ranges::find_if(checks_, [&](const BoundaryCheck& check) {
    return Edge{check.before, check.after, check.rises} == edge && check.of_one_fault == of_one_fault;
  });
  return found == checks_.end() ? nullptr : &*found;
}

std::optional<Edge> BoundaryChecks::first_unconfirmed(const std::vector<Edge>& edges,
                                                      bool of_one_fault) const {
  for (const Edge& edge : edges) {
    const BoundaryCheck* check = find(edge, of_one_fault);
    if (check == nullptr || !check->is_confirmed()) return edge;
  }
  return std::nullopt;
}

int BoundaryChecks::begin(const Edge& edge, bool of_one_fault) {
  const BoundaryCheck* check = find(edge, of_one_fault);
  if (check == nullptr) check = &checks_.emplace_back(edge.before, edge.after, edge.rises, of_one_fault);
  return static_cast<int>(check - checks_.data());
}

void BoundaryChecks::add_pair(int check, int version, Shows own, Shows other, bool in_streaks) {
  if (checks_.at(check).is_confirmed()) return;
  const auto [before, after] =
      version == checks_[check].before ? std::pair(own, other) : std::pair(other, own);
  Pairing& pairing = checks_[check].pairing;
  const bool usable = before != Shows::nothing && after != Shows::nothing;
  ++(usable ? pairing.pairs : pairing.set_aside);
  if (!usable || before == after) return;
  ++(before == Shows::fault ? pairing.only_a : pairing.only_b);
  const bool rises = checks_[check].rises;
  const auto [with, against] =
      rises ? std::pair(pairing.only_b, pairing.only_a) : std::pair(pairing.only_a, pairing.only_b);
  // A window has two edges, so the first two share the lowest bar, which is that of `compare`.
  if (stats::paired_e_value(with, against) >= std::pow(2 / alpha_ * std::max(1, check), in_streaks ? 2 : 1))
    pairing.verdict = rises ? CompareVerdict::b_worse : CompareVerdict::a_worse;
}

}  // namespace crashrate
