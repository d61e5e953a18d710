#include "inspect/gpu.h"

#include <iostream>
#include <thread>

#include "inspect/cuda_driver.h"
#include "model/serial.h"
#include "os/command.h"
#include "os/machine.h"
#include "os/ptrace.h"

namespace crashrate {
namespace {

constexpr std::string_view list_gpus_argument = "--internal-list-gpus";

constexpr std::string_view check_gpus_argument = "--internal-check-gpus";

os::CommandResult ask_helper(std::string_view argument, Variables variables) {
  variables.erase("LD_PRELOAD");
  return os::run_command({{"/proc/self/exe", std::string(argument)}, variables});
}

}  // namespace

std::optional<std::string> gpu_trouble(const Variables& variables) {
  // The driver may still be cleaning up after the fault.
  constexpr int attempts = 3;
  for (int attempt = 1;; ++attempt) {
    const auto result = ask_helper(check_gpus_argument, variables);
    if (!result.succeeded()) return result.failure;
    if (result.out.empty()) return std::nullopt;
    if (attempt == attempts) return result.out;
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
}

GpuInventory find_gpus(const Variables& variables) {
  const auto result = ask_helper(list_gpus_argument, variables);
  if (!result.succeeded()) return {.problem = "asking the NVIDIA driver failed: " + result.failure};
  return from_wire<GpuInventory>(result.out);
}

Machine survey_machine(const Variables& variables) {
  return {os::host_name(),
          find_gpus(variables),
          os::kernel_release(),
          os::cpu_model(),
          os::usable_cpus(),
          os::load_average(),
          os::ptrace::refusal().value_or("")};
}

std::optional<int> run_gpu_helper(const Strings& arguments) {
  const std::string_view job = arguments.size() == 2 ? std::string_view(arguments[1]) : "";
  if (job != list_gpus_argument && job != check_gpus_argument) return std::nullopt;
  std::cout << (job == list_gpus_argument ? to_wire(cuda_driver::inventory()) : cuda_driver::trouble())
            << std::flush;
  return 0;
}

}  // namespace crashrate
