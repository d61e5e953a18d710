#pragma once

#include <cstdint>

#include "model/run.h"

namespace crashrate {

enum class ExitCode : std::uint8_t {
  as_expected = 0,
  unexpected = 1,
  bad_input = 2,
  inconclusive = 3,
  could_not_run = 4,
};

ExitCode exit_code_of(const Run& run);

}  // namespace crashrate
