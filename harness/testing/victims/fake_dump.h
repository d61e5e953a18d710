#pragma once

#include <array>
#include <string>

struct FakeLaunch {
  std::string kernel;
  std::array<unsigned, 6> sizes;  ///< Of its grid, and of a block.
  int parameter;
};

/// If the variables ask for one, as the driver would.
void write_fake_dump(const FakeLaunch& faulting);
