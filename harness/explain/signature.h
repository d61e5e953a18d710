#pragma once

#include <span>
#include <string>

#include "model/trial.h"

namespace crashrate {

/// A function's name without its return type, arguments, template arguments and the compiler's suffixes.
std::string plain_name(std::string_view function);

/// The frames that say where it went wrong, without those of abort, terminate, the unwinder and the standard
/// libraries. All of them, if there are no others.
std::vector<Frame> relevant_frames(std::span<const Frame> frames);

/// Nothing if there is no stack.
std::optional<Phase> phase_of(const Ending& ending);

/// An id that trials share when they ended in the same way. Empty for a pass.
std::string signature_of(const Ending& ending);

}  // namespace crashrate
