#pragma once

#include "report/dossier.h"

namespace crashrate {

/// One page that loads nothing and runs no script.
std::string html_report(const Dossier& dossier);

}  // namespace crashrate
