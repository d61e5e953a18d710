#pragma once

#include "model/case.h"
#include "model/launch.h"

namespace crashrate {

/// A Python source with preloads and imports written into it, so that it runs by itself.
std::string python_with_imports(std::string source, const Words& preload, const Words& imports);

/// One trial of the case, without crashrate.
std::string shell_script(const Case& spec, const Launch& launch);

}  // namespace crashrate
