#include "prepare/tools.h"

#include "os/variables.h"

namespace crashrate {

std::optional<std::filesystem::path> find_compute_sanitizer(const Variables& variables) {
  for (const auto& folder : Words{"", os::lookup(variables, "CUDA_HOME") + "/bin/", "/usr/local/cuda/bin/"}) {
    if (auto found = os::find_program(folder + "compute-sanitizer", variables)) return found;
  }
  return std::nullopt;
}

std::optional<std::filesystem::path> find_py_spy(const Variables& variables) {
  return os::find_program("py-spy", variables);
}

}  // namespace crashrate
