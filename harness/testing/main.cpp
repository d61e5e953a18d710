#include <gmock/gmock.h>

#include <cstdlib>

#include "inspect/gpu.h"
#include "testing/sandbox.h"

int main(int argc, char** argv) {
  if (const auto code = crashrate::run_gpu_helper({argv, argv + argc})) return *code;
  // Property tests draw the same values in every run, unless RC_PARAMS asks for others.
  setenv("RC_PARAMS", "seed=139 max_success=200", 0);
  setenv("CRASHRATE_CACHE", (crashrate::build_folder() / "test-cache").c_str(), 1);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
