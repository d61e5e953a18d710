#pragma once

#include "evidence/bundle.h"

namespace crashrate {

/// The case that looks for a bundle's crash, and stops once it has an answer. It installs nothing.
Case case_to_replay(const BundledCase& replay);

/// Raises the fence, unless the user has turned it off or this machine has none.
void fence_if_possible(Case& spec);

/// The exact packages of the report, as far as they can be had here.
Requirements requirements_in(const Reported& reported);

/// Those, unless the present environment has the same packages.
std::optional<Requirements> requirements_to_replay(const Reported& reported);

/// Installs what the case asks for. If this machine cannot, the case gets the present environment instead.
void install_or_do_without(Case& spec, const Notify& notify);

}  // namespace crashrate
