#pragma once

#include "campaign/campaign.h"

namespace crashrate {

/// Finds where along the plan's versions the fault came or went.
Answer bisect_versions(Campaign& campaign);

/// Finds the smallest set of differences between the plan's two environments that brings the fault.
Answer bisect_environments(Campaign& campaign);

}  // namespace crashrate
