// A crash that seems a matter of chance may be certain, given one of the seeds that the harness chooses.
#pragma once

#include "searches/search.h"

namespace crashrate {

struct Pins {
  Variables values;  ///< With these, every trial showed the bug. Empty if there are none.
  ArmAddress arm;    ///< Those trials.
  std::int64_t trials = 0;
};
STORED_FIELDS(Pins, values, arm, trials)

enum class Seeds : bool { of_hashes, all };

/// Runs the seeds of the arm's first fault again, as a stage, until so many have faulted in a row that its
/// own rate could not explain it. That takes one trial where they make no difference.
Pins find_pins(Campaign& campaign, const Arm& arm, Seeds which, Seconds budget);

/// The case with those values.
Case pinned(Case spec, const Variables& values);

/// None if there are no pins.
Strings pin_sentences(const Pins& pins);

}  // namespace crashrate
