#pragma once

#include <cstdint>
#include <limits>

#include "campaign/campaign.h"
#include "stats/interval.h"

namespace crashrate {

/// Tracing changes timing, and can hide a race. This runs a fifth as many trials as the arm has had, and at
/// least 10, with no tracing, as a stage. It keeps the result in the arm's details, and returns the count of
/// faults. If it is called again, it adds to the same stage. It does nothing for an arm that is not traced.
stats::Count check_untraced(Campaign& campaign, int arm, std::int64_t most = most_trials,
                            Seconds budget = Seconds::max());

/// Runs untraced trials for a search that has seen no fault. Throws Inconclusive if one shows now.
void require_clean_untraced(Campaign& campaign, int arm);

}  // namespace crashrate
