#include "doctor/checkup.h"

#include "base/pattern.h"
#include "inspect/conflicts.h"
#include "inspect/elf_file.h"
#include "inspect/gpu.h"
#include "os/command.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/ptrace.h"

namespace crashrate {
namespace {

using Files = std::vector<fs::path>;

Files libraries_in(const Files& folders) {
  Files files;
  for (const auto& folder : folders)
    std::ranges::copy(os::glob(folder, "lib{cu,nv,nccl}*.so*"), std::back_inserter(files));
  return files;
}

Files listed_in(const Variables& variables, const std::string& name) {
  const Strings entries = split(os::lookup(variables, name), name == "LD_PRELOAD" ? ": " : ":");
  return {entries.begin(), entries.end()};
}

/// In the loader's order: its cache, then the default folders.
Files system_libraries() {
  static const Pattern entry(os::ldconfig_tag + std::string(R"(.*\) => (/.*)$)"));
  Files files;
  for (const auto& line : split(os::run_command({{"/sbin/ldconfig", "-p"}}).out, "\n")) {
    if (const auto path = entry.extract(line); !path.empty()) files.emplace_back(path);
  }
  std::ranges::copy(libraries_in({os::system_library_folder, "/usr/lib64", "/usr/lib"}),
                    std::back_inserter(files));
  return files;
}

Files environment_folders(const Environment& environment, const Files& packages) {
  Files folders;
  if (!environment.prefix.empty()) folders = os::glob(environment.prefix, "{lib,targets/*/lib}");
  for (const auto& folder : packages)
    std::ranges::copy(os::glob(folder, "{nvidia/*/lib,*/lib,*/lib64,*.libs}"), std::back_inserter(folders));
  return folders;
}

std::optional<fs::path> torch_cuda_library(const Environment& environment, const Files& packages) {
  Files candidates;
  for (const auto& folder : packages) candidates.push_back(folder / "torch/lib/libtorch_cuda.so");
  if (!environment.prefix.empty()) candidates.push_back(environment.prefix / "lib/libtorch_cuda.so");
  const auto found = std::ranges::find_if(candidates, os::is_file);
  return found == candidates.end() ? std::nullopt : std::optional(fs::canonical(*found));
}

class Shelf {
 public:
  explicit Shelf(std::map<std::string, std::vector<InstalledCopy>>& copies) : copies_(copies) {}

  void add(const Files& files, const char* found_in) {
    for (const auto& file : files) {
      if (!is_nvidia_library(file.string()) || !os::is_file(file)) continue;
      const std::string path = fs::canonical(file);
      const std::string soname = read_linkage(path).soname;
      auto& copies = copies_[soname.empty() ? file.filename().string() : soname];
      if (!contains(copies, path, path_of)) copies.push_back({{path}, found_in});
    }
  }

  /// Marks the first copy of each library in the search order, and returns those.
  Strings mark_winners(const Files& preloaded, const std::vector<Files>& order, bool InstalledCopy::* mark) {
    Strings winners;
    for (auto& [soname, copies] : copies_) {
      Files candidates = preloaded;
      for (const auto& files : order) {
        std::ranges::copy_if(files, std::back_inserter(candidates),
                             [&name = soname](const fs::path& file) { return file.filename() == name; });
      }
      for (const auto& file : candidates) {
        const auto copy = std::ranges::find(copies, fs::weakly_canonical(file).string(), path_of);
        if (copy == copies.end()) continue;
        (*copy).*mark = true;
        winners.push_back(copy->library.path);
        break;
      }
    }
    return winners;
  }

  void identify(Catalogue& catalogue) {
    Strings paths;
    for (const auto& [soname, copies] : copies_)
      std::ranges::transform(copies, std::back_inserter(paths), path_of);
    catalogue.identify(paths);
    for (auto& [soname, copies] : copies_) {
      for (auto& copy : copies) copy.library = catalogue.identify(copy.library.path);
    }
  }

 private:
  static std::string path_of(const InstalledCopy& copy) { return copy.library.path; }

  std::map<std::string, std::vector<InstalledCopy>>& copies_;
};

/// Libraries of different names, such as libcudart.so.11 and .12, may be installed together and never meet.
/// So only what one program would certainly get together is a conflict here.
std::vector<Finding> certain_conflicts(const Strings& winners, int driver_cuda, Catalogue& catalogue) {
  std::map<std::string, Strings> by_major;
  for (const auto& path : winners) {
    const LibraryName name = parse_library_name(path);
    by_major[name.stem.starts_with("libcudnn") ? "cudnn" + name.version.substr(0, name.version.find('.'))
                                               : path]
        .push_back(path);
  }
  std::vector<Finding> findings;
  for (const auto& [major, paths] : by_major) {
    if (paths.size() > 1 || parse_library_name(paths[0]).stem == "libcudart") {
      std::ranges::move(find_conflicts(paths, driver_cuda, catalogue), std::back_inserter(findings));
    }
  }
  return findings;
}

}  // namespace

Checkup check_up(const Environment& environment) {
  const Variables& variables = environment.variables;
  Checkup checkup{.inventory = find_gpus(variables),
                  .environment = environment.prefix,
                  .trace_refusal = os::ptrace::refusal().value_or(""),
                  .tools = {{"compute-sanitizer", find_compute_sanitizer(variables).value_or("")}},
                  .core_pattern = os::core_pattern()};

  const Files packages = ask_python(environment).folders;
  const Files preloaded = listed_in(variables, "LD_PRELOAD");
  const Files on_path = libraries_in(listed_in(variables, "LD_LIBRARY_PATH"));
  const Files system = system_libraries();
  const auto torch = torch_cuda_library(environment, packages);
  const Linkage linkage = torch ? read_linkage(*torch) : Linkage{};
  const Files own = libraries_in(linkage.own_folders);

  Shelf shelf(checkup.libraries);
  shelf.add(preloaded, "LD_PRELOAD");
  shelf.add(on_path, "LD_LIBRARY_PATH");
  shelf.add(system, "system");
  shelf.add(libraries_in(environment_folders(environment, packages)), "environment");
  shelf.add(own, "environment");
  Catalogue catalogue;
  shelf.identify(catalogue);

  const int driver_cuda = checkup.inventory.cuda_version;
  checkup.findings = certain_conflicts(shelf.mark_winners(preloaded, {on_path, system}, &InstalledCopy::wins),
                                       driver_cuda, catalogue);
  if (torch) {
    Strings winners = shelf.mark_winners(preloaded,
                                         linkage.own_folders_come_first ? std::vector{own, on_path, system}
                                                                        : std::vector{on_path, own, system},
                                         &InstalledCopy::wins_for_torch);
    std::erase_if(winners, [&](const std::string& path) {
      return !contains(linkage.needed, read_linkage(path).soname);
    });
    winners.push_back(*torch);
    for (const auto& finding : find_conflicts(winners, driver_cuda, catalogue)) {
      if (!contains(checkup.findings, finding.libraries, &Finding::libraries))
        checkup.findings.push_back(finding);
    }
  }
  return checkup;
}

}  // namespace crashrate
