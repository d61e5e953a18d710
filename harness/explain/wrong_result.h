#pragma once

#include "model/snapshot.h"

namespace crashrate {

/// These make an ending that is no other fault a wrong result; or, if it passed and cannot be checked, one
/// that was not run.
void check_for_nans(const std::vector<NanReport>& processes, Ending& ending);
void check_output(const UsualOutput& usual, Ending& ending);

/// What tells one wrong result from another.
std::string gist_of_wrong_result(const Ending& ending);

/// Where the user's code called the operator that made the NaN. It may be empty.
CodePlace place_of(const NanReport& nan);

}  // namespace crashrate
