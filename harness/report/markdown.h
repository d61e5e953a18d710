#pragma once

#include "report/dossier.h"

namespace crashrate {

/// An issue's text, under the two headings that PyTorch's bug form requires, and within GitHub's 65,536
/// characters.
std::string markdown_report(const Dossier& dossier);

}  // namespace crashrate
