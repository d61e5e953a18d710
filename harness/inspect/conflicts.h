#pragma once

#include "inspect/catalogue.h"
#include "model/stack.h"

namespace crashrate {

/// The conflicts among the libraries of one process. `driver_cuda` is as in GpuInventory; 0 for none.
std::vector<Finding> find_conflicts(const Strings& mapped, int driver_cuda, Catalogue& catalogue);

/// The conflicts that involve a library on the stack of the process's culprit. `mapped` has the libraries of
/// each process of the trial.
std::vector<Finding> find_stack_conflicts(const Process& process, const std::vector<Strings>& mapped,
                                          Catalogue& catalogue);

}  // namespace crashrate
