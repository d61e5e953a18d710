#pragma once

#include "model/case.h"

namespace crashrate {

/// What the case's own placeholders stand for: its parameters, and {case_dir}.
Variables placeholders_of(const Case& spec);

/// The case's command with those filled in, and paths beside its file made absolute. Throws InputError.
Words plain_command(const Case& spec);

}  // namespace crashrate
