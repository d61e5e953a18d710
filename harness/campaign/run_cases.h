#pragma once

#include "campaign/campaign.h"

namespace crashrate {

/// Runs each arm of the campaign by itself, as its case asks. A budget is shared fairly: each arm gets a turn
/// of an equal part of what is left, and those that need more take further turns.
void run_cases(Campaign& campaign, std::optional<Seconds> budget);

}  // namespace crashrate
