#pragma once

#include <optional>
#include <string>

#include "model/trial.h"
#include "os/process.h"
#include "supervise/capture.h"

namespace crashrate {

/// What was seen of a trial's processes, before any judgement.
struct Sighting {
  std::optional<std::string> start_failure;
  os::Exit exit;           ///< Of the first process. Empty if the harness ended it.
  bool timed_out = false;  ///< The harness ended it, so how it died says nothing.
};

Ending classify(const Sighting& sighting, const Captured& captured, const Launch& launch);

}  // namespace crashrate
