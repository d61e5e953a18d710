// The command that builds a project: in the user's own folder, in a checkout, or from a bundle.
#pragma once

#include "environments/environment.h"
#include "model/run.h"

namespace crashrate {

/// Where the output of a build is kept if it fails.
fs::path build_log(const Build& build);

/// Whether it has been built, and need not be again.
bool is_up_to_date(const Build& build);

/// Runs the case's build to its last process. What it installs goes into a place of its own, and never into
/// the environment. Throws Unavailable.
void run_build(const Case& spec, const Environment& environment, const PythonInfo& python);

BuildRecord record_of(const Build& build);

/// Has the case import its project from where that is built, and not from another copy that is installed.
void prefer_what_was_built(const std::vector<Package>& installed, const Variables& variables, Case& spec);

/// Throws InputError if the cases' builds could not stand side by side.
void require_separate_builds(const std::vector<Case>& cases);

}  // namespace crashrate
