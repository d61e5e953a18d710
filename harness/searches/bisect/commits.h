#pragma once

#include "searches/bisect/bisect.h"

namespace crashrate {

/// The case for the history's first commit and for its last. `build` may be empty. Throws InputError.
std::vector<Case> cases_for_commits(Case base, const GitHistory& history, const std::string& build,
                                    const Notify& notify);

}  // namespace crashrate
