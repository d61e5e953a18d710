#pragma once

#include "cli/options.h"
#include "searches/triage/triage.h"

namespace crashrate {

/// Writes the reports of the stored run `id` into the plan's folder. Its arguments must outlive it.
Triage::Reporter reporter_for(const Invocation& invocation, const Store& store, const std::string& id,
                              const Triage& triage);

}  // namespace crashrate
