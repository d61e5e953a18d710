#include "supervise/keep_files.h"

#include <set>

#include "os/files.h"
#include "os/machine.h"

namespace crashrate {
namespace {

/// The kernel's pattern for core files, as a shell pattern.
std::string core_glob(const std::string& pattern, int pid) {
  const std::string any_pid = pid == 0 ? "[0-9]*" : std::to_string(pid);
  std::string glob;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '%' || at + 1 == pattern.size()) {
      glob += pattern[at];
    } else {
      glob += pattern[++at] == 'p' ? any_pid : "*";
    }
  }
  return contains(pattern, "%p") ? glob : fmt::format("{}{{,.{}}}", glob, any_pid);
}

/// Files from before the trial belong to another one, or to the user.
void add_written(const fs::path& folder, const std::string& pattern, const TrialRecord& trial,
                 std::set<fs::path>& files) {
  constexpr Seconds clock_tick(0.01);
  for (const auto& file : os::glob(folder, os::with_any_depth(pattern))) {
    if (os::is_file(file) && os::modified(file) >= trial.started - clock_tick) files.insert(file);
  }
}

std::set<fs::path> cores_of(const TrialRecord& trial, const TrialFolders& folders) {
  const auto& processes = trial.ending.processes;
  const std::string pattern = os::core_pattern();
  std::set<fs::path> cores;
  // Without a pid, a file in a shared folder might be the core of someone else's process.
  if (pattern.starts_with('|') || (processes.empty() && pattern.starts_with('/'))) return cores;
  const bool located = !processes.empty() && !processes.front().directory.empty();
  add_written(folders.written_in(located ? fs::path(processes.front().directory) : folders.working),
              core_glob(pattern, located ? processes.front().pid : 0), trial, cores);
  std::erase_if(cores, [](const fs::path& file) { return !os::starts_with_bytes(file, "\177ELF"); });
  return cores;
}

}  // namespace

void keep_files(const KeptFileRules& keeping, const TrialFolders& folders, TrialRecord& trial) {
  const auto cores = keeping.core ? cores_of(trial, folders) : std::set<fs::path>{};
  std::set<fs::path> files = cores;
  for (const auto& pattern : keeping.collect) {
    const std::string filled = expand_for_trial(pattern, std::to_string(trial.request.number),
                                                std::to_string(trial.request.seed), ".");
    add_written(folders.tmp, filled, trial, files);
    if (!pattern.starts_with("{tmp}") && folders.working != folders.tmp)
      add_written(folders.written_in(folders.working), filled, trial, files);
  }
  if (files.size() == cores.size() && !keeping.collect.empty())
    trial.notes.emplace_back("--collect matched no file that some faulting trials had written.");
  if (files.empty()) return;

  fs::create_directories(keeping.folder);
  os::FileLock lock(keeping.folder / ".lock");
  lock.take(os::FileLock::Mode::exclusive);
  auto room = keeping.limit - os::size_of_tree(keeping.folder);
  const fs::path home =
      keeping.folder / fmt::format("case-{}-trial-{}", trial.request.arm + 1, trial.request.number);
  for (const auto& file : files) {
    std::error_code error;
    const auto size = static_cast<std::int64_t>(fs::file_size(file, error));
    fs::path kept = home / file.filename();
    if (fs::exists(kept)) kept += fmt::format(".{}", trial.files.size());
    if (size <= room) fs::create_directories(home, error);
    if (size > room) {
      trial.notes.emplace_back("Some files were not kept, because they would pass --keep-limit.");
    } else if (fs::copy_file(file, kept, error)) {
      room -= size;
      trial.files.push_back(kept);
    } else {
      add_to(trial.notes, "Some files could not be kept: {}.", error.message());
    }
    if (cores.contains(file)) fs::remove(file, error);
  }
  if (!trial.files.empty()) add_to(trial.notes, "Files were kept in {}.", keeping.folder.string());
}

}  // namespace crashrate
