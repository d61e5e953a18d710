#pragma once

#include "model/trial.h"

namespace crashrate {

/// Adds what Python itself printed of the ending: faulthandler's stack of a crash, or the traceback of an
/// exception, and the test that pytest-xdist blames.
void add_python_report(const Output& output, Ending& ending);

}  // namespace crashrate
