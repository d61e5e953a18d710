// "No change" and "no fault" are claims about a whole range, so they need evidence that all of it was tested.
#pragma once

#include "searches/bisect/bisect.h"

namespace crashrate {

/// Why the trials at commits may have run other code than the commits' own; empty if nothing suggests that.
std::string other_code_in(const Run& run, const GitHistory& history);

/// Throws Inconclusive unless both ends were really tested.
void require_both_ends(const Run& run, const BisectPlan& plan, const Bisection& result, bool any_fault);

}  // namespace crashrate
