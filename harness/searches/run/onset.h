#pragma once

#include "searches/run/run_cases.h"

namespace crashrate {

/// Gives each arm that has failed its onset, if the store has a run in which its case passed.
void add_onsets(Campaign& campaign, const RunPlan& plan);

}  // namespace crashrate
