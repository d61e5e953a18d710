#pragma once

#include "report/json.h"

namespace crashrate {

Json differences_json(const std::vector<Difference>& differences);

/// A whole run of any kind: the fields of `run_json`, and those of its answer.
Json report_json(const Run& run);

}  // namespace crashrate
