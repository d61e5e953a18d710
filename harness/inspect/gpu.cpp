#include "inspect/gpu.h"

#include <iostream>

#include "inspect/cuda_driver.h"
#include "model/serial.h"
#include "os/command.h"

namespace crashrate {
namespace {

constexpr std::string_view list_gpus_argument = "--internal-list-gpus";

}  // namespace

GpuInventory find_gpus(const Variables& variables) {
  os::Command helper{{"/proc/self/exe", std::string(list_gpus_argument)}, variables};
  helper.variables.erase("LD_PRELOAD");
  const auto result = os::run_command(helper);
  if (!result.succeeded()) return {.problem = "asking the NVIDIA driver failed: " + result.failure};
  return from_wire<GpuInventory>(result.out);
}

std::optional<int> run_gpu_helper(const Words& arguments) {
  if (arguments.size() != 2 || arguments[1] != list_gpus_argument) return std::nullopt;
  std::cout << to_wire(cuda_driver::inventory()) << std::flush;
  return 0;
}

}  // namespace crashrate
