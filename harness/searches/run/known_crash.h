#pragma once

#include <set>

#include "campaign/campaign.h"
#include "explain/bug.h"

namespace crashrate {

/// With no match to say which crash is the known one, it is whatever the case first showed in this store.
/// Empty if the arm is no such case, or it has shown no fault.
KnownBugs known_bugs(const Campaign& campaign, int arm);

/// The signature of a fault of the arm that is not among them; empty if there is none. One is enough, so
/// trials that are not counted are looked at too.
std::string new_signature(Campaign& campaign, int arm, const KnownBugs& known);

/// The runs whose removal would change which bugs are known.
std::set<RunKey> runs_behind_known_crashes(const Store& store);

}  // namespace crashrate
