#include "fence/fence.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/variables.h"
#include "prepare/launch.h"

namespace crashrate {
namespace {

/// Where compilers, JITs and model hubs keep what they have built or fetched, and Python its bytecode.
Strings cache_folders(const Variables& variables, const PythonInfo& python) {
  Strings folders;
  for (const char* name :
       {"XDG_CACHE_HOME", "PYTHONPYCACHEPREFIX", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "HF_HOME",
        "HF_HUB_CACHE", "JAX_COMPILATION_CACHE_DIR", "NUMBA_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "TORCH_HOME",
        "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"})
    folders.push_back(os::lookup(variables, name));
  for (const char* name : {".cache", ".cupy", ".keras", ".nv", ".triton"})
    folders.push_back(fs::path(os::lookup(variables, "HOME")) / name);
  folders.push_back(os::tmp_folder() / ("torchinductor_" + os::user_name()));
  for (const auto& folder : python.folders) {
    if (contains(folder.string(), "/lib/python") && os::is_folder(folder)) folders.push_back(folder);
  }
  std::erase_if(folders, [](const std::string& folder) { return !folder.starts_with('/'); });
  return folders;
}

}  // namespace

FencePlan fence_plan_for(const Case& spec, const Launch& launch, const PythonInfo& python) {
  FencePlan plan{choose_fence(spec.fence.kind), spec.fence.writable, spec.fence.allows_network,
                 launch.project};
  for (const auto& cache : spec.fence.fills_caches ? cache_folders(launch.environment, python) : Strings{}) {
    const fs::path folder = fs::weakly_canonical(cache);
    const auto is_inside = [&](const fs::path& path) { return os::is_within(path, folder); };
    // A variable may name the project itself, or all of the home folder, as a cache.
    if (!is_inside(home_folder(spec)) && !is_inside(os::lookup(launch.environment, "HOME")) &&
        !is_inside(os::tmp_folder()))
      plan.writable.push_back(folder);
  }
  if (runs_in_its_place(spec))
    std::tie(plan.shown_file, plan.shown_place) = std::tie(spec.work.source, spec.work.place);
  return plan;
}

}  // namespace crashrate
