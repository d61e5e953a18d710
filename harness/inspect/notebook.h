#pragma once

#include <filesystem>

#include "model/trial.h"

namespace crashrate {

/// A kernel runs each cell as a temporary file that is named by a hash of its text. Where that is a cell of
/// one of the notebooks, its Python frames get the file "NOTEBOOK#N", for the Nth cell of code.
void name_cells(const Variables& notebooks, TrialRecord& trial);

}  // namespace crashrate
