#pragma once

#include "model/trial.h"

// What GoogleTest prints.
namespace crashrate {

/// Matches the line with which a test begins.
inline constexpr auto test_begins = R"(\[ RUN      \] (?:\x1b\[m)?(\S+))";

/// The test that has begun and not ended. Empty unless there is exactly one.
std::string running_googletest(const Output& output);

}  // namespace crashrate
