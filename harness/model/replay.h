#pragma once

#include "model/case.h"
#include "model/conditions.h"

namespace crashrate {

/// What a bundle says happened.
struct Reported {
  std::string title;
  std::int64_t faults = 0;
  std::int64_t trials = 0;
  Words signatures;        ///< Of the fault.
  Words other_signatures;  ///< Of the other endings that were seen with it.
  Conditions conditions;
  bool repro_was_masked = false;
};

/// A bundle's case.json. Its source and its command's scripts are named relative to the folder `sources`.
struct Replay {
  Case spec;
  Reported reported;
};

}  // namespace crashrate
