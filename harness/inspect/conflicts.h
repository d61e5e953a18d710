#pragma once

#include "inspect/catalogue.h"

namespace crashrate {

/// The conflicts among the libraries of one process. `driver_cuda` is as in GpuInventory; 0 for none.
std::vector<Finding> find_conflicts(const Words& mapped, int driver_cuda, Catalogue& catalogue);

}  // namespace crashrate
