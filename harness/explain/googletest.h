#pragma once

#include "model/trial.h"

// What GoogleTest prints.
namespace crashrate {

/// Matches the lines with which a test or a suite begins.
inline constexpr auto test_begins = R"(\[ RUN      \] |\[-{10}\] .* tests? from [^(]*$)";

/// The tests that such lines name. If the last suite got no further than its set-up, it stands as "Suite.*".
Strings tests_begun_in(const Strings& lines);

/// The test that has begun and not ended. Empty unless there is exactly one.
std::string running_googletest(const Output& output);

}  // namespace crashrate
