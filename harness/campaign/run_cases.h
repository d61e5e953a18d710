#pragma once

#include "campaign/campaign.h"

namespace crashrate {

/// Prepares every case of the plan, and then runs each by itself, as it asks. A budget is shared fairly: each
/// gets a turn of an equal part of what is left, and those that need more take further turns.
Answer run_cases(Campaign& campaign);

}  // namespace crashrate
