#pragma once

#include "inspect/catalogue.h"
#include "model/stack.h"

namespace crashrate {

/// The conflicts that involve a library on the stack of the process's culprit. `mapped` has the libraries of
/// each process of the trial.
std::vector<Finding> find_stack_conflicts(const Snapshot& process, const std::vector<Words>& mapped,
                                          Catalogue& catalogue);

}  // namespace crashrate
