#pragma once

#include <optional>
#include <vector>

#include "model/pairing.h"
#include "model/recipe.h"

namespace crashrate {

/// Trials of one version that the user ran elsewhere.
struct Known {
  std::string version;
  std::int64_t faults = 0;
  std::int64_t trials = 0;
};

/// The plan's cases are the versions in order, or else the good environment and the bad one.
struct BisectPlan {
  bool between_environments = false;
  double gamma = 0.99;
  bool confirm = false;
  bool reuse = false;
  std::int64_t disk_budget = std::int64_t{30} << 30;
  std::vector<Known> known;
};

enum class Turn : std::uint8_t {
  inconclusive,
  introduced,
  fixed,
  window,
  fault_changed,
  no_change,
  no_fault
};
constexpr auto names(Turn /*tag*/) {
  return std::to_array<std::string_view>(
      {"inconclusive", "introduced", "fixed", "window", "fault-changed", "no-change", "no-fault"});
}

struct VersionRow {
  std::string name;
  int arm = -1;  ///< -1 if it was never needed.
  std::int64_t faults = 0;
  std::int64_t trials = 0;   ///< Those that the search used, with the earlier ones.
  std::int64_t earlier = 0;  ///< Known to the user or the store beforehand.
  std::optional<std::int64_t>
      searched;            ///< Once the search is over, its own trials; later ones only confirm.
  std::string set_aside;   ///< Why it could not be used.
  bool confirmed = false;  ///< Its own libraries were seen mapped.
  double change_here = 0;  ///< The probability that the rate changes just before it.
};

struct Change {
  Turn kind = Turn::introduced;
  int before = 0;  ///< Rows. Any between the two were set aside.
  int after = 0;
  std::optional<Pairing> confirmation;
};

struct Bisection {
  Turn verdict = Turn::inconclusive;
  std::string reason;  ///< Why it is inconclusive.
  double posterior = 0;
  std::vector<VersionRow> versions;
  std::vector<Change> changes;
  Words warnings;
};

}  // namespace crashrate
