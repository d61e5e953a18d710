#pragma once

#include "campaign/campaign.h"

namespace crashrate {

/// Finds the smallest ordered part of the plan's imports or preloads that gives the same fault as all of
/// them.
Answer reduce_case(Campaign& campaign);

}  // namespace crashrate
