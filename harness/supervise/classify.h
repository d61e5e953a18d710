#pragma once

#include <optional>
#include <string>

#include "model/launch.h"
#include "os/process.h"
#include "supervise/capture.h"
#include "supervise/tracer.h"

namespace crashrate {

/// What was seen of a trial's processes, before any judgement.
struct TrialEvents {
  std::optional<std::string> start_failure;
  os::Exit exit;           ///< Of the first process. Empty if the harness ended it.
  bool timed_out = false;  ///< The harness ended it, so how it died says nothing.
  Traced traced;
};

/// Fills in the trial's ending, and the rest of what was seen.
void classify(const TrialEvents& events, Captured captured, const Launch& launch, TrialRecord& trial);

}  // namespace crashrate
