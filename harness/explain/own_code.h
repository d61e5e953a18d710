#pragma once

#include "model/trial.h"

namespace crashrate {

/// The top-level modules that a text of Python imports, also where it is a notebook or is quoted for a shell.
Strings modules_imported_by(const std::string& text);

/// Adds what one of the user's files imports, and its hazards.
void add_own_code(const std::string& file, const std::string& text, OwnCode& code);

NAMED_ENUM(Hazard,
           raw_memory,  ///< It hands out addresses that nothing checks.
           foreign_call, jit, recursion, threads,
           lifetime  ///< It frees, or runs code at an odd moment, so that an object can be used when it is
                     ///< not whole.
)

/// Whether the user's code has functions that Numba compiles.
bool uses_numba(const Ending& ending);

/// The first of that kind; null if there is none.
const CodePlace* hazard_in(const OwnCode& code, Hazard kind);

}  // namespace crashrate
