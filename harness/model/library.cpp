#include "model/library.h"

#include "base/pattern.h"

namespace crashrate {
namespace {

std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace

std::string owner_text(const Library& library) {
  const auto& package = library.package;
  return package ? fmt::format("{} {} ({})", package->name, package->version, package->manager) : "";
}

LibraryName parse_library_name(std::string_view path) {
  static const Pattern parts(R"(^(.*)\.so(\.([0-9][0-9.]*))?)");
  static const Pattern hashed(R"(^(.*)[-.][0-9a-f]{8}$)");
  const auto found = parts.search(file_name(path));
  if (!found) return {std::string(file_name(path))};
  LibraryName name{found->at(1), found->at(3)};
  while (const auto plain = hashed.search(name.stem)) {
    name.stem = plain->back();
    name.vendored = true;
  }
  return name;
}

bool is_compiled_source(std::string_view path) {
  static const Pattern compiled(
      R"((?i)\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inc|pyx|pxd|pxi|rs|f|f90|s|in|cmake)$|CMakeLists\.txt$|meson\.build$)");
  return compiled.found_in(path);
}

bool is_shared_library(std::string_view path) {
  const std::string_view name = file_name(path);
  return name.ends_with(".so") || contains(name, ".so.");
}

bool is_nvidia_library(std::string_view path) {
  static const Pattern nvidia(
      "^lib(cuda|cudart|cublas(Lt)?|cudnn[a-z_]*|cufftw?|curand|cusolver(Mg)?|cusparse(Lt)?|cupti|cufile|"
      "cutensor|"
      "nccl|nvrtc(-builtins)?|nvJitLink|nvshmem_host|nvinfer[a-z_]*|nvidia-ml)$");
  return nvidia.found_in(parse_library_name(path).stem);
}

}  // namespace crashrate
