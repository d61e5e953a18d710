#pragma once

#include <string>

#include "base/text.h"
#include "environments/environment.h"
#include "model/case.h"
#include "model/conditions.h"
#include "model/launch.h"
#include "model/machine.h"
#include "workload/kind.h"

namespace crashrate {

/// How to start the case's trials. Throws InputError.
Launch launch_for(const Case& spec, Strings command, const Variables& variables, const Conditions& conditions,
                  const Machine& machine);

/// Turns tracing on if it is wanted and can work, and returns what a reader must know of how trials are
/// watched. Throws if the case asks for something that then cannot be seen or kept.
Strings settle_watching(const Case& spec, const Machine& machine, int jobs, Launch& launch);

/// The files and folders that the command or the script names with a path such as ../data.
Strings paths_named_above(const Case& spec);

/// Where the workload's own modules and data may be: its folders, and those of packages installed from one.
Strings project_folders(const Case& spec, const Variables& variables, const PythonInfo& python);

/// For a case whose fence is up. Throws Unavailable if this machine has none.
FencePlan fence_plan_for(const Case& spec, const Launch& launch, const PythonInfo& python);

/// The conditions that follow from the case and the machine, with `-j auto` made a number.
Conditions conditions_for(const Case& spec, const Environment& environment, const Machine& machine);

/// The file that the dynamic loader takes for a path or a bare name. None of its code is run.
/// Throws InputError for a bad path, and Unavailable for a name that this machine does not have.
fs::path locate_library(const std::string& name, const Variables& variables);

/// A path to the library that LD_PRELOAD can hold, though that splits at spaces and colons.
std::string preloadable(const fs::path& library);

}  // namespace crashrate
