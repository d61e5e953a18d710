#pragma once

#include <vector>

#include "document/document.h"
#include "evidence/gather.h"

namespace crashrate {

/// The rate as it settled, and a square for each trial. Only a page draws them.
doc::Document trial_plots(const std::vector<Mark>& marks, double confidence);

}  // namespace crashrate
