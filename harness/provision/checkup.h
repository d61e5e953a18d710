#pragma once

#include "model/checkup.h"
#include "provision/environment.h"

namespace crashrate {

/// Surveys the GPU stack that trials in this environment would get. It loads none of it.
Checkup check_up(const Environment& environment);

}  // namespace crashrate
