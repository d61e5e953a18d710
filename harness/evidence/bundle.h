#pragma once

#include "evidence/gather.h"

namespace crashrate {

/// The bytes of a zip of under 25 MB. It masks the further logs that it reads, and adds to `dossier.masked`.
std::string make_bundle(Dossier& dossier, const Store& store, RunKey key, Mask& mask);

}  // namespace crashrate
