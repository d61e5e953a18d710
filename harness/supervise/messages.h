#pragma once

#include "model/trial.h"

// The one line of a trial's output that best explains its end. Empty if there is none.
namespace crashrate {

/// What the C and C++ runtimes say as they abort. Any other last line is unrelated to a crash.
std::string abort_message(const Output& output);

/// The last exception, or else the last line: frameworks follow an exception with advice.
std::string failure_message(const Output& output);

}  // namespace crashrate
