#pragma once

#include "document/document.h"
#include "model/trial.h"

// The words and the picture for where the ranks of a job are.
namespace crashrate {

/// Which ranks went wrong first; empty for a job that has none.
std::string ranks_sentence(const Ending& ending);

/// A row for each of the largest groups of ranks, and for the suspects'. Empty if the ending has no places.
doc::Document rank_table(const Ending& ending, std::size_t most_rows);

}  // namespace crashrate
