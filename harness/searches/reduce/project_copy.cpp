#include "searches/reduce/project_copy.h"

#include "os/files.h"
#include "prepare/launch.h"

namespace crashrate {

namespace fs = std::filesystem;

ProjectCopy::ProjectCopy(const Case& spec, const std::vector<TrialRecord>& trials, Path large)
    : root_(fs::canonical(home_folder(spec))), large_(std::move(large)) {
  const Path source = fs::canonical(spec.work.source);
  folders_ = {root_, source.parent_path()};
  for (const auto& path : concat({{source}, paths_named_above(spec)})) {
    while (!os::is_within(path, root_) && root_.has_relative_path()) root_ = root_.parent_path();
  }
  for (const auto& trial : trials) {
    const UsedFiles used = trial.ending.used.value_or(UsedFiles{});
    for (const auto& file : used.read) {
      const bool is_copied = os::is_within(file.path, root_) && !contains(file.path, "/site-packages/");
      if (!is_copied || file.path == source || file.path == spec.work.input) continue;
      files_.insert(file.path);
      if (!file.digest.empty()) shareable_.insert(file.path);
    }
    for (const auto& folder : used.folders_written) {
      if (os::is_within(folder, root_)) folders_.insert(folder);
    }
  }
}

fs::path ProjectCopy::place_of(const Path& path, const Path& folder) const {
  const Path name = fs::weakly_canonical(path).lexically_relative(root_);
  return name == "." ? folder : folder / name;
}

void ProjectCopy::lay_out(const Path& folder) const {
  constexpr std::int64_t largest_copy = 1 << 20;
  os::remove_tree(folder);
  for (const auto& one : folders_) fs::create_directories(place_of(one, folder));
  for (const auto& file : files_) {
    if (!os::is_file(file)) continue;
    const Path place = folder / file.lexically_relative(root_);
    fs::create_directories(place.parent_path());
    if (os::size_of_file(file) <= largest_copy) {
      fs::copy_file(file, place);
      continue;
    }
    const Path shared = large_ / fingerprint({file});
    if (!os::is_file(shared) || fs::last_write_time(shared) != fs::last_write_time(file)) {
      fs::create_directories(large_);
      fs::copy_file(file, shared, fs::copy_options::overwrite_existing);
      fs::last_write_time(shared, fs::last_write_time(file));
    }
    fs::create_hard_link(shared, place);
  }
}

}  // namespace crashrate
