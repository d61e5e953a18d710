#pragma once

#include "workload/reducible.h"

namespace crashrate {

/// A C++ or CUDA source, cut into statements and declarations.
std::unique_ptr<Reducible> cpp_statements(const ReductionSite& site);

}  // namespace crashrate
