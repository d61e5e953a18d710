#pragma once

#include <string>

#include "document/document.h"
#include "evidence/gather.h"

namespace crashrate {

/// One shell command that installs what the repro needs. Empty if it needs no package.
std::string install_line(const Evidence& evidence);

/// Python, those packages, the system and the GPU.
doc::Table versions_that_matter(const Evidence& evidence);

/// Where the package takes reports, as its own metadata says. Empty if that is not known. It reads the
/// package's files.
std::string tracker_of(const InstalledPackage& package, const Conditions& conditions);

}  // namespace crashrate
