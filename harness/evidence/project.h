// What a report says of a fault in the user's own project.
#pragma once

#include "model/run.h"

namespace crashrate {

/// As a maintainer would call it. Empty unless the case builds a project, and the fault is in that project's
/// code.
std::string project_at_fault(const Arm& arm, const Group& group);

/// The line of that project at which it stopped, marked among its neighbours. Empty if the file is not known
/// to be as it was then, or if the report has it whole.
std::string faulting_lines(const Arm& arm, const Group& group);

}  // namespace crashrate
