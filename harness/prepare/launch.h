#pragma once

#include "model/case.h"
#include "model/conditions.h"
#include "model/launch.h"
#include "model/machine.h"

namespace crashrate {

/// How to start the case's trials. Throws InputError.
Launch launch_for(const Case& spec, Words command, const Variables& variables, const Conditions& conditions,
                  const Machine& machine);

/// Turns tracing on if it is wanted and can work, and returns what a reader must know of how trials are
/// watched. Throws if the case asks for something that then cannot be seen or kept.
Words settle_watching(const Case& spec, const Machine& machine, int jobs, Launch& launch);

}  // namespace crashrate
