#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "searches/reduce/reducer.h"
#include "searches/search.h"
#include "workload/reducible.h"

namespace crashrate {

/// The most trials that learn the fault, unless -n says otherwise.
inline constexpr std::int64_t usual_baseline_cap = 300;

/// How a search's trials are made quicker than those that give a rate.
struct Shortcut {
  bool is_warm = false;
  int jobs = 0;  ///< 0 for as many at once as the case has.
};
STORED_FIELDS(Shortcut, is_warm, jobs)

/// What came of a shortcut.
struct ShortcutUse {
  Shortcut way;
  std::int64_t trials = 0;  ///< 0 if none was taken.
  bool has_misled = false;
  std::string why_not_warm;  ///< Empty if warm starts were taken, or not tried.
};
STORED_FIELDS(ShortcutUse, way, trials, has_misled, why_not_warm)

/// The answer of a search for the few parts that a fault needs. If it is not conclusive, it has the smallest
/// that were seen to fault.
struct Reduction : Remains {
  Strings items;  ///< Empty for statements and tests.
  bool conclusive = false;
  std::string reason = stopped_early;  ///< Why it is not.
  Strings unproven;                    ///< Those of `minimal` without which the rest could not be run.
  std::optional<bool> order_matters;
  Strings clean_order;
  std::string bug;
  std::string signature;
  int fresh_arm = -1;       ///< The trials of the result that were run after it was chosen.
  std::int64_t passes = 0;  ///< How many a candidate needs before it is called clean.
  std::int64_t size = 0;    ///< Statements, tests or items, at the start.
  std::int64_t trials = 0;  ///< Those of the candidates that are no arms of the run.
  /// What the fence refused the original, if no --match says which bug is meant.
  std::vector<Refusal> refusals;
  ShortcutUse shortcut;
};
STORED_FIELDS(Reduction, items, conclusive, reason, minimal, unproven, order_matters, clean_order, signature,
              passes, script, script_file, bug, fresh_arm, size, left, trials, command, needs, refusals,
              is_unchecked, shortcut)

/// For a list that the reducer has minimized: sets `unproven`.
void find_unproven(Reducer& reducer, Reduction& reduction);

Json reduction_json(const Reduction& reduction);

/// How many more trials of the whole are worth running, and the change to the plan that allows them.
std::int64_t more_baseline(const Run& run);
void extend_baseline(const Reduction& reduction, std::int64_t trials, Plan& plan);

/// Why there is no answer, and the best so far.
std::string inconclusive_sentence(const Reduction& reduction);

}  // namespace crashrate
