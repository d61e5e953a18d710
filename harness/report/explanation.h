#pragma once

#include "explain/blame.h"

// The words for why a fault happened, in whose code, and what to try.
namespace crashrate {

/// All that is known of why and where one group's trials ended.
struct Explanation {
  std::optional<Cause> cause;
  std::optional<InstalledPackage> package;
  std::optional<Location> location;
  std::string kernel;
  const Diagnosis* diagnosis = nullptr;  ///< If it was this bug that was rerun.
  Blame blame;
  const OperatorCall* call = nullptr;  ///< The one at fault, or the one that made a NaN.
  const OperatorAtFault* operator_at_fault = nullptr;
  std::optional<Location> noticed;  ///< Where a fault on the GPU was reported to the program.
};

Explanation explanation_of(const Arm& arm, const Group& group);

/// Whether the stack shows where an earlier fault came to light, and not where it happened.
bool was_only_noticed(const Explanation& explanation, const Ending& ending);

/// Such as "in numpy 2.3.4, called from x.py:7". Both are empty if nothing is known.
std::string where_phrase(const Explanation& explanation, const Ending& ending);
std::string where_sentence(const Explanation& explanation, const Ending& ending);

/// Such as "aten::add, only with a storage offset of 1 in other".
std::string operator_title(const OperatorAtFault& found);

/// Whose mistake it is, and why; or that this is not known, where a package is named all the same.
std::string blame_sentence(const Explanation& explanation);

/// What to try; empty if there is nothing particular.
std::string advice_for(const Arm& arm, const Group& group, const Explanation& explanation);

/// Why and where its commonest fault happened, in a sentence or two; nothing if neither is known.
Strings leading_explanation(const Arm& arm);

/// Why Python frames are missing, if they would have helped.
Strings missing_python_notes(const Arm& arm);

}  // namespace crashrate
