#pragma once

#include "environments/environment.h"
#include "model/case.h"
#include "model/conditions.h"
#include "model/machine.h"

namespace crashrate {

/// The conditions that follow from the case and the machine, with `-j auto` made a number.
Conditions conditions_for(const Case& spec, const Environment& environment, const Machine& machine);

}  // namespace crashrate
