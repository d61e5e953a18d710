#pragma once

#include "campaign/campaign.h"

namespace crashrate {

/// Reads the first error in compute-sanitizer's log, or a device-side assertion in a program's output.
/// The kernel is empty if neither names one.
Diagnosis read_kernel_report(std::string_view text);

/// Reruns the arm's first device fault with its seed, outside the count, to name the kernel. It tries
/// compute-sanitizer if that is installed, and then blocking launches alone. Each is run once.
void diagnose(Campaign& campaign, int arm, const Arm& stored);

}  // namespace crashrate
