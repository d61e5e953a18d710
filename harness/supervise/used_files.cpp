#include "supervise/used_files.h"

#include "base/pattern.h"
#include "os/cache.h"
#include "os/files.h"
#include "os/variables.h"

namespace crashrate {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_files = 500;
constexpr std::int64_t largest_file = 1 << 20;
constexpr std::int64_t most_bytes = 10 << 20;

bool is_no_part_of_project(const fs::path& folder) {
  const std::string name = folder.filename();
  return name.starts_with('.') || name == "node_modules" || name == "site-packages" ||
         os::is_prefix(folder) || os::is_file(folder / "store.db");
}

/// Once Python has compiled a module, it opens only that copy. Empty for any other file.
fs::path source_of_bytecode(const fs::path& file, const std::string& mirror) {
  const std::string name = file.filename();
  const fs::path folder = file.parent_path();
  const std::string source = name.substr(0, name.find('.')) + ".py";
  if (os::is_within(file, mirror)) return "/" / folder.lexically_relative(mirror) / source;
  return folder.filename() == "__pycache__" ? folder.parent_path() / source : fs::path();
}

std::string bytecode_mirror(const Launch& launch) {
  return os::lookup(launch.environment, "PYTHONPYCACHEPREFIX");
}

UsedFile keep_copy(const fs::path& file, std::int64_t room, const fs::path& folder) {
  static const Pattern secret(
      R"((^|/)(\.env[^/]*|[^/]*\.(env|pem|key|p12|pfx)|\.(netrc|pgpass|pypirc|npmrc)|id_(rsa|ecdsa|ed25519)|[^/]*(credentials?|secrets?|token)(\.(json|ya?ml|toml|ini|txt))?|[^/]*(credentials?|secrets?)\.py)$)",
      Pattern::Letters::any_case);
  if (secret.found_in(file.string())) return {file, "", "its name suggests that it holds secrets"};
  const std::int64_t size = os::size_of_file(file);
  if (size > room)
    return {file, "",
            size > largest_file ? "it has " + format_size(size) : "the files are over 10 MiB in all"};
  try {
    const std::string bytes = os::read_file(file);
    const std::string digest = sha256(bytes);
    fs::create_directories(folder);
    if (!os::is_file(folder / digest)) os::publish_file(folder / digest, bytes);
    return {file, digest};
  } catch (const std::system_error& failure) {
    return {file, "", failure.what()};
  }
}

}  // namespace

UsedFileFinder::UsedFileFinder(const fs::path& scratch)
    : watch_([scratch, cache = os::cache_root()](const fs::path& folder) {
        return folder == scratch || folder == cache || is_no_part_of_project(folder);
      }) {}

void UsedFileFinder::before_trial(const Launch& launch) {
  const std::string mirror = bytecode_mirror(launch);
  for (const auto& root : launch.project) {
    watch_.add(root);
    if (!mirror.empty() && os::is_folder(mirror + root)) watch_.add(mirror + root);
  }
  watch_.take();
}

void UsedFileFinder::after_trial(const Launch& launch, TrialRecord& trial) {
  Ending& ending = trial.ending;
  const bool passed = ending.outcome == Outcome::passed && !selects(launch.match, trial);
  if (passed || ending.outcome == Outcome::not_run) return;
  bool is_new = false;
  for (const Ending* crash : endings_in(ending))
    is_new |= seen_.emplace(trial.request.arm, crash->signature).second;
  if (!is_new) return;

  const auto uses = watch_.take();
  UsedFiles& used = ending.used.emplace(UsedFiles{.is_partial = uses.is_partial});
  const fs::path copies = launch.keeping.folder / used_files_folder;
  if (!launch.input.empty()) used.read.push_back(keep_copy(launch.input, most_bytes, copies));

  std::set<fs::path> met{launch.input};
  std::set<std::string> folders;
  std::int64_t room = most_bytes;
  for (const auto& use : uses.in_order) {
    const fs::path source = source_of_bytecode(use.file, bytecode_mirror(launch));
    const fs::path& file = source.empty() ? use.file : source;
    const auto holds_it = [&](const std::string& root) { return os::is_within(file, root); };
    if (!met.insert(file).second || std::ranges::none_of(launch.project, holds_it)) continue;
    if (use.changed && source.empty()) {
      folders.insert(file.parent_path());
    } else if (used.read.size() == most_files) {
      used.is_partial = true;
    } else if (os::is_file(file)) {
      used.read.push_back(keep_copy(file, std::min(room, largest_file), copies));
      if (!used.read.back().digest.empty()) room -= os::size_of_file(file);
    }
  }
  used.folders_written = {folders.begin(), folders.end()};
}

}  // namespace crashrate
