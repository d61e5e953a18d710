#pragma once

#include <span>

#include "explain/cause.h"

namespace crashrate {

/// What a rule may look at.
struct Facts {
  const Ending& ending;
  const Process* process;  ///< This and the next are null if there is no stack.
  const Thread* culprit;
  const std::vector<Finding>& findings;
};

/// A rule gives its cause only on evidence that nothing else would leave. It names no package.
using CauseRule = std::optional<Cause> (*)(const Facts&);

/// In the order of CauseKind.
std::span<const CauseRule> cause_rules();

}  // namespace crashrate
