#pragma once

#include <array>
#include <string>

struct FakeLaunch {
  std::string kernel;
  std::array<unsigned, 6> sizes;  ///< Of its grid, and of a block.
  int parameter;
};

/// If the variables ask for one, it writes that and aborts, as the driver does.
void write_fake_dump(const FakeLaunch& faulting);
