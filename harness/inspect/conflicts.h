#pragma once

#include <span>

#include "inspect/catalogue.h"
#include "model/stack.h"

namespace crashrate {

/// The conflicts among the libraries of one process. `driver_cuda` is as in GpuInventory; 0 for none.
std::vector<Finding> find_conflicts(const Words& mapped, int driver_cuda, Catalogue& catalogue);

/// Where a library's call to one of its own functions has landed in another library's copy.
std::vector<Finding> find_symbol_clashes(std::span<const Frame> stack, Catalogue& catalogue);

}  // namespace crashrate
