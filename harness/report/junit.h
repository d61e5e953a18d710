#pragma once

#include "model/run.h"

namespace crashrate {

/// One test for each case and variant. `examples` holds, by arm, a trial that shows what went wrong.
std::string junit_xml(const Run& run, bool no_skips, const std::map<int, TrialRecord>& examples);

}  // namespace crashrate
