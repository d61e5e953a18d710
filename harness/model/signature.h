#pragma once

#include <string>

#include "model/trial.h"

namespace crashrate {

/// An id that trials share when they ended in the same way. Empty for a pass.
std::string signature_of(const Ending& ending);

}  // namespace crashrate
