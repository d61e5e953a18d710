#include "inspect/conflicts.h"

#include <fmt/ranges.h>

#include <set>

#include "base/pattern.h"
#include "inspect/elf_file.h"
#include "model/machine.h"
#include "os/files.h"

namespace crashrate {
namespace {

using Libraries = std::vector<Library>;
using Findings = std::vector<Finding>;

Libraries with_stem(const Libraries& libraries, const Pattern& stems) {
  Libraries chosen;
  std::ranges::copy_if(libraries, std::back_inserter(chosen), [&](const Library& library) {
    return stems.found_in(parse_library_name(library.path).stem);
  });
  return chosen;
}

/// "9.19.0" for "9.19.0.56"; empty if the version is only that of the interface.
std::string release_of(const Library& library) {
  static const Pattern release(R"(^([0-9]+\.[0-9]+\.[0-9]+))");
  return release.extract(library.version);
}

void add_duplicates(const Libraries& libraries, Findings& findings) {
  std::map<std::string, Libraries> by_stem;
  for (const auto& library : libraries) {
    // Python packages reuse the names of their extension modules freely.
    const LibraryName name = parse_library_name(library.path);
    const bool is_extension = contains(name.stem, ".cpython-") || name.stem.ends_with(".abi3");
    if (name.stem.starts_with("lib") && !name.vendored && !is_extension)
      by_stem[name.stem].push_back(library);
  }
  for (const auto& [stem, copies] : by_stem) {
    if (copies.size() < 2) continue;
    findings.push_back({Conflict::duplicate_library,
                        fmt::format("{} copies of {} are in one process.", copies.size(), stem), copies,
                        "Uninstall one, or take its folder off LD_LIBRARY_PATH and any preload."});
  }
}

void add_mixed_cudnn(const Libraries& libraries, Findings& findings) {
  static const Pattern cudnn("^libcudnn");
  const Libraries pieces = with_stem(libraries, cudnn);
  std::set<std::string> releases;
  std::set<fs::path> folders;
  for (const auto& piece : pieces) {
    releases.insert(release_of(piece));
    folders.insert(fs::path(piece.path).parent_path());
  }
  const bool some_unknown = releases.erase("") > 0;
  const bool may_differ = some_unknown && folders.size() > 1;
  if (releases.size() < 2 && !may_differ) return;
  findings.push_back(
      {Conflict::mixed_cudnn,
       releases.size() > 1
           ? fmt::format("Pieces of cuDNN {} meet in one process.", fmt::join(releases, " and "))
           : "Pieces of cuDNN come from several folders, and not all of their releases are known.",
       pieces,
       "Keep one cuDNN: import the framework first, and take the other off LD_LIBRARY_PATH and any "
       "preload."});
}

/// The file that a library's own search path gives for a dependency; empty if there is none.
std::string shipped_copy(const Linkage& linkage, const std::string& soname) {
  for (const auto& folder : linkage.own_folders) {
    if (os::is_file(folder / soname)) return fs::canonical(folder / soname);
  }
  return "";
}

/// The loader takes a library of the right name that is already loaded, whatever its release.
void add_replacements(const Libraries& libraries, Catalogue& catalogue, Findings& findings) {
  std::map<std::string, Library> by_soname;
  for (const auto& library : libraries) {
    if (is_nvidia_library(library.path)) by_soname.emplace(read_linkage(library.path).soname, library);
  }
  for (const auto& user : by_soname.empty() ? Libraries{} : libraries) {
    const Linkage linkage = is_nvidia_library(user.path) ? Linkage{} : read_linkage(user.path);
    for (const auto& soname : linkage.needed) {
      const auto loaded = by_soname.find(soname);
      const std::string own =
          loaded == by_soname.end() || soname == "libcuda.so.1" ? "" : shipped_copy(linkage, soname);
      if (own.empty() || contains(libraries, own, &Library::path)) continue;
      const Library expected = catalogue.identify(own);
      const std::string theirs = release_of(loaded->second);
      if (theirs.empty() || release_of(expected).empty() || theirs == release_of(expected)) continue;
      findings.push_back(
          {Conflict::replaced_library,
           fmt::format("{} comes with {} {}, but gets {}.",
                       user.package ? owner_text(user) : fs::path(user.path).filename().string(),
                       parse_library_name(own).stem, release_of(expected), theirs),
           {loaded->second, expected},
           "Unless that is meant, take the first off LD_LIBRARY_PATH and any preload, or import the "
           "framework before whatever loads it."});
      by_soname.erase(loaded);
    }
  }
}

/// The first libstdc++ that is loaded serves the whole process, also code that was built for a later one.
void add_old_cxx_library(const Libraries& libraries, Catalogue& catalogue, Findings& findings) {
  static const Pattern cxx(R"(^libstdc\+\+$)");
  static const Pattern number(R"(\.so\.6\.0\.([0-9]+)$)");
  const auto release = [](const std::string& path) { return to_integer(number.extract(path)); };
  const Libraries loaded = with_stem(libraries, cxx);
  if (loaded.size() != 1 || !release(loaded.front().path)) return;
  for (const auto& user : libraries) {
    const std::string own = shipped_copy(read_linkage(user.path), "libstdc++.so.6");
    if (release(own) <= release(loaded.front().path)) continue;
    findings.push_back({Conflict::old_cxx_library,
                        "An older libstdc++ is loaded in place of the environment's own.",
                        {loaded.front(), catalogue.identify(own)},
                        "Preload the second, or take the first one's folder off LD_LIBRARY_PATH."});
    return;
  }
}

void add_cuda_majors(const Libraries& libraries, int driver_cuda, Findings& findings) {
  // Only these are numbered as CUDA itself is; cuFFT 11 belongs to CUDA 12.
  static const Pattern numbered_as_cuda("^lib(cudart|cublas|cublasLt|nvrtc|nvJitLink|cupti)$");
  std::map<std::int64_t, Library> by_major;
  for (const auto& library : with_stem(libraries, numbered_as_cuda)) {
    const std::string version = parse_library_name(library.path).version;
    // CUPTI's real file is numbered by year.
    const auto major = to_integer(version.substr(0, version.find('.'))).value_or(0);
    if (major > 0 && major < 100 && (!by_major.contains(major) || contains(library.path, "libcudart"))) {
      by_major[major] = library;
    }
  }
  if (by_major.size() > 1) {
    Finding mixed{
        Conflict::mixed_cuda, "", {}, "Install builds of each package for one major release of CUDA."};
    Strings majors;
    for (const auto& [major, library] : by_major) {
      majors.push_back(std::to_string(major));
      mixed.libraries.push_back(library);
    }
    mixed.problem = fmt::format("Libraries of CUDA {} meet in one process.", fmt::join(majors, " and "));
    findings.push_back(std::move(mixed));
  }
  // Within a major release, a newer runtime works on an older driver.
  if (const auto newest = by_major.rbegin();
      driver_cuda > 0 && newest != by_major.rend() && newest->first > driver_cuda / 1000) {
    findings.push_back(
        {Conflict::old_driver,
         fmt::format("The driver supports CUDA {}, too old for these CUDA {} libraries.",
                     cuda_release(driver_cuda), newest->first),
         {newest->second},
         fmt::format("Upgrade the driver, or install builds for CUDA {}.", driver_cuda / 1000)});
  }
}

void add_openmp(const Libraries& libraries, Findings& findings) {
  static const Pattern openmp("^lib(gomp|omp|iomp5|nvomp)$");
  const Libraries runtimes = with_stem(libraries, openmp);
  if (runtimes.size() < 2) return;
  findings.push_back({Conflict::two_openmp_runtimes,
                      fmt::format("{} OpenMP runtimes are in one process.", runtimes.size()), runtimes,
                      "See whether it stops with only one: install builds that share a runtime, or for MKL "
                      "set MKL_THREADING_LAYER=GNU."});
}

}  // namespace

Findings find_conflicts(const Strings& mapped, int driver_cuda, Catalogue& catalogue) {
  const Libraries libraries = catalogue.identify(mapped);
  Findings findings;
  add_mixed_cudnn(libraries, findings);
  add_duplicates(libraries, findings);
  add_replacements(libraries, catalogue, findings);
  add_old_cxx_library(libraries, catalogue, findings);
  add_cuda_majors(libraries, driver_cuda, findings);
  add_openmp(libraries, findings);
  return findings;
}

}  // namespace crashrate
