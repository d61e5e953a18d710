#pragma once

#include "campaign/campaign.h"

namespace crashrate {

/// Reruns a fault that a lever on the GPU has brought out, outside the count, to find the two sides of the
/// program's mistake. It ends at a fault on the device.
Diagnosis study_on_gpu(Campaign& campaign, int arm, const Arm& stored, const Group& fault);

}  // namespace crashrate
