#pragma once

#include <vector>

#include "model/fence.h"

namespace crashrate {

/// What the fence refused, and the flags that would allow it. None if it refused nothing.
Words refusal_sentences(const std::vector<Refusal>& refusals);

}  // namespace crashrate
