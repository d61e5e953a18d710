#include "compile/sdk.h"

#include "base/error.h"
#include "base/pattern.h"
#include "model/machine.h"
#include "os/command.h"
#include "os/files.h"
#include "os/variables.h"

namespace crashrate {
namespace {

using Paths = std::vector<fs::path>;

void add_include_folder(Sdk& sdk, const fs::path& folder) {
  // Naming /usr/include again would put it ahead of the compiler's own headers.
  if (folder != "/usr/include" && !contains(sdk.include_folders, folder))
    sdk.include_folders.push_back(folder);
}

/// A wheel, a conda package and an archive all have this layout. Their CMake files give the standard and the
/// ABI, so torch need not be imported.
bool add_torch_at(const fs::path& root, Sdk& sdk) {
  if (!os::is_file(root / "include/ATen/ATen.h") || !os::is_file(root / "lib/libtorch.so")) return false;
  const auto setting = [&](const char* file, const char* pattern) {
    return Pattern(pattern).extract(os::read_or_empty(root / "share/cmake/Torch" / file));
  };
  sdk.versions["torch"] = setting("TorchConfigVersion.cmake", R"(PACKAGE_VERSION "([^"]+))");
  // The repros need C++17, and the headers of older releases accept it.
  const auto standard = to_integer(setting("TorchConfig.cmake", "CXX_STANDARD ([0-9]+)"));
  sdk.standard = std::max(17, static_cast<int>(standard.value_or(20)));
  if (const auto abi = setting("TorchConfig.cmake", "-D_GLIBCXX_USE_CXX11_ABI=[01]"); !abi.empty())
    sdk.defines.push_back(abi);
  add_include_folder(sdk, root / "include");
  add_include_folder(sdk, root / "include/torch/csrc/api/include");

  // conda's Python package holds links to the prefix's lib, where the libstdc++ that it needs also is.
  const fs::path lib = fs::canonical(root / "lib/libtorch.so").parent_path();
  const fs::path folder = os::is_file(lib / "libc10.so") ? lib : root / "lib";
  for (const char* name :
       {"libtorch.so", "libtorch_cuda.so", "libtorch_cpu.so", "libc10_cuda.so", "libc10.so"}) {
    if (os::is_file(folder / name)) sdk.libraries.push_back(folder / name);
  }
  return true;
}

void add_torch(const Environment& environment, const Paths& packages, Sdk& sdk) {
  const auto in_prefix = [&] { return !environment.prefix.empty() && add_torch_at(environment.prefix, sdk); };
  // An archive has no Python, so the packages are then the caller's, and must not win over it.
  const bool prefix_first = !environment.is_callers && !os::is_executable(environment.prefix / "bin/python3");
  const auto in_packages = [&](const fs::path& folder) { return add_torch_at(folder / "torch", sdk); };
  if ((!prefix_first && std::ranges::any_of(packages, in_packages)) || in_prefix()) return;
  throw Unavailable(
      "torch was not found in {}; install it with `pip install torch`, or name a venv, conda prefix or "
      "libtorch archive that has it with --environment",
      environment.is_callers ? "the packages of python3" : environment.prefix.string());
}

/// Each may hold include and lib folders.
Paths cuda_roots(const Environment& environment, const Paths& packages) {
  Paths roots;
  const auto add = [&](const fs::path& root) {
    if (root.empty()) return;
    roots.push_back(root);
    std::ranges::copy(os::glob(root, "targets/*"), std::back_inserter(roots));
  };
  for (const auto& folder : packages)
    std::ranges::copy(os::glob(folder, "nvidia/*"), std::back_inserter(roots));
  add(environment.prefix);
  for (const char* name : {"CUDNN_ROOT", "CUDA_HOME", "CUDA_PATH"})
    add(os::lookup(environment.variables, name));
  if (const auto nvcc = os::find_program("nvcc", environment.variables))
    add(fs::canonical(*nvcc).parent_path().parent_path());
  add("/usr/local/cuda");
  add("/usr");
  return roots;
}

std::optional<fs::path> include_folder_with(const fs::path& root, const std::string& header) {
  for (const auto& folder : os::glob(root, "{include,include/*-linux-gnu}")) {
    if (os::is_file(folder / header)) return folder;
  }
  return std::nullopt;
}

struct CudaPart {
  std::string name;
  std::string header;
  std::string library;
  std::string version_header;
  Strings version_macros;
};

std::string version_of(const CudaPart& part, const fs::path& includes) {
  const std::string header = os::read_or_empty(includes / part.version_header);
  Strings numbers;
  for (const auto& macro : part.version_macros)
    numbers.push_back(Pattern("#define " + macro + " +([0-9]+)").extract(header));
  if (const auto packed = to_integer(numbers[0]); packed && numbers.size() == 1)
    return cuda_release(static_cast<int>(*packed));
  return join(numbers, ".");
}

/// The header and the library come from one root, so that their versions agree.
void add_cuda_part(const CudaPart& part, const Paths& roots, Sdk& sdk) {
  for (const auto& root : roots) {
    const auto includes = include_folder_with(root, part.header);
    // Wheels have no link without a version.
    const auto libraries = os::glob(root, "{lib64,lib,lib/*-linux-gnu}/" + part.library + "{,.[0-9]*}");
    if (!includes || libraries.empty()) continue;
    add_include_folder(sdk, *includes);
    sdk.libraries.push_back(libraries.front());
    sdk.versions[part.name] = version_of(part, *includes);
    return;
  }
  throw Unavailable(
      "{} and {} were not found in the environment or a CUDA toolkit; install them, or set CUDA_HOME",
      part.header, part.library);
}

void add_cuda(const std::vector<Use>& uses, const Paths& roots, Sdk& sdk) {
  if (contains(uses, Use::cudnn))
    add_cuda_part({"cudnn",
                   "cudnn.h",
                   "libcudnn.so",
                   "cudnn_version.h",
                   {"CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"}},
                  roots, sdk);
  if (contains(uses, Use::cufft))
    add_cuda_part({"cufft",
                   "cufft.h",
                   "libcufft.so",
                   "cufft.h",
                   {"CUFFT_VER_MAJOR", "CUFFT_VER_MINOR", "CUFFT_VER_PATCH"}},
                  roots, sdk);
  add_cuda_part({"cuda", "cuda_runtime_api.h", "libcudart.so", "cuda_runtime_api.h", {"CUDART_VERSION"}},
                roots, sdk);

  // The runtime's headers include these, which NVIDIA's wheels ship with the compiler and not with them.
  for (const auto& root : roots) {
    if (const auto includes = include_folder_with(root, "crt/host_defines.h")) {
      add_include_folder(sdk, *includes);
      return;
    }
  }
  throw Unavailable(
      "CUDA's crt headers were not found; install the toolkit, or the wheel nvidia-cuda-crt "
      "(nvidia-cuda-nvcc-cu12 for CUDA 12)");
}

/// A release that is older than the card compiles for an older card, and the driver translates that.
int architecture_for(int capability, const Sdk& sdk, const Variables& variables) {
  int best = 0;
  for (const auto& name : split(os::run_command({{sdk.nvcc, "--list-gpu-arch"}, variables}).out, "\n")) {
    const auto number = to_integer(name.substr(name.find('_') + 1));
    if (number && number <= capability) best = std::max(best, static_cast<int>(*number));
  }
  if (best == 0 && capability != 0)
    throw Unavailable("nvcc {} cannot compile for this card, which is sm_{}", sdk.versions.at("nvcc"),
                      capability);
  return best;
}

}  // namespace

Sdk find_sdk_with_nvcc(const std::vector<Use>& uses, const Environment& environment, const PythonInfo& python,
                       int capability) {
  Paths roots = cuda_roots(environment, python.folders);
  const auto root =
      std::ranges::find_if(roots, [](const fs::path& one) { return os::is_executable(one / "bin/nvcc"); });
  if (root == roots.end())
    throw Unavailable(
        "nvcc was not found in the environment or a CUDA toolkit; install the toolkit or the wheel "
        "nvidia-cuda-nvcc, or set CUDA_HOME");
  Sdk sdk{.standard = 17, .nvcc = *root / "bin/nvcc"};
  const auto answer = os::run_command({{sdk.nvcc, "--version"}, environment.variables});
  if (!answer.succeeded()) throw Unavailable("{} does not work ({})", sdk.nvcc.string(), answer.failure);
  sdk.versions["nvcc"] = Pattern(", V([0-9.]+)").extract(answer.out);
  if (to_integer(split(sdk.versions["nvcc"] + ".0", ".").front()) >= 12) sdk.standard = 20;
  sdk.architecture = architecture_for(capability, sdk, environment.variables);
  if (contains(uses, Use::torch)) add_torch(environment, python.folders, sdk);
  // torch's wheels bring a runtime of their own, whose headers may be another release's.
  std::rotate(roots.begin(), root, roots.end());
  add_cuda(uses, roots, sdk);
  return sdk;
}

Sdk find_sdk(const std::vector<Use>& uses, const Environment& environment, const PythonInfo& python) {
  Sdk sdk;
  const Paths& packages = python.folders;
  if (contains(uses, Use::torch)) add_torch(environment, packages, sdk);
  if (calls_cuda(uses)) add_cuda(uses, cuda_roots(environment, packages), sdk);
  return sdk;
}

}  // namespace crashrate
