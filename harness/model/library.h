#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/names.h"

namespace crashrate {

struct InstalledPackage {
  std::string name;
  std::string version;
  std::string manager;  ///< Such as "pip", "conda" or "dpkg".

  bool operator==(const InstalledPackage&) const = default;
};

struct Library {
  std::string path;
  std::string version;                      ///< Empty if nothing gives it.
  std::optional<InstalledPackage> package;  ///< The one that installed it.

  bool operator==(const Library&) const = default;
};

/// Such as "nvidia-cudnn-cu13 9.19.0.56 (pip)". Empty if it is in no package.
std::string owner_text(const Library& library);

/// A library's file name, taken apart.
struct LibraryName {
  std::string stem;       ///< "libcudnn_graph"
  std::string version;    ///< "9.14.0", or just "9"
  bool vendored = false;  ///< A wheel has renamed its private copy with a hash, so that it clashes with none.
};

LibraryName parse_library_name(std::string_view path);

/// Whether it is a source of compiled code, or of its build, by its name.
bool is_compiled_source(std::string_view path);

bool is_shared_library(std::string_view path);

/// Whether it is part of the CUDA toolkit, cuDNN, NCCL or their kin, or the driver.
bool is_nvidia_library(std::string_view path);

enum class Conflict : std::uint8_t {
  duplicate_library,
  mixed_cudnn,
  replaced_library,
  mixed_cuda,
  old_driver,
  two_openmp_runtimes,
  symbol_clash,
  split_allocator,
  built_in_copy,
  old_cxx_library,
  old_extension,
};
constexpr auto names(Conflict /*tag*/) {
  return std::to_array<std::string_view>({"duplicate-library", "mixed-cudnn", "replaced-library",
                                          "mixed-cuda", "old-driver", "two-openmp-runtimes", "symbol-clash",
                                          "split-allocator", "built-in-copy", "old-libstdc++",
                                          "numpy-1-extension"});
}

struct Finding {
  Conflict kind = Conflict::duplicate_library;
  std::string problem;
  std::vector<Library> libraries;
  std::string advice;
};

/// What reading a trial's libraries showed.
struct Examination {
  std::vector<Library> libraries;
  std::vector<Finding> findings;
};

}  // namespace crashrate
