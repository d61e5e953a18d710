#include "searches/reduce/project_copy.h"

#include "os/files.h"
#include "prepare/launch.h"

namespace crashrate {

namespace fs = std::filesystem;

ProjectCopy::ProjectCopy(const Case& spec, const std::vector<TrialRecord>& trials, Seconds began, Path large)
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
  find_others(began);
}

void ProjectCopy::find_others(Seconds began) {
  std::set<Path> listed = folders_;
  for (const auto& file : files_) listed.insert(file.parent_path());
  for (const auto& one : listed) {
    constexpr std::size_t most_others = 500;
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(one, unreadable)) {
      if (others_.size() == most_others) break;
      // What a trial has written, such as a cache, must be written again and not be found empty.
      const bool is_hidden = entry.path().filename().string().starts_with('.');
      if (!is_hidden && (os::is_folder(entry) || (os::is_file(entry) && os::modified(entry) < began)))
        others_.push_back(entry);
    }
  }
}

bool ProjectCopy::has_file_in(const Path& users_folder) const {
  return os::is_within(users_folder, root_) &&
         std::ranges::any_of(files_, [&](const Path& file) { return os::is_within(file, users_folder); });
}

void ProjectCopy::add_stand_ins(const Path& folder) const {
  for (const auto& entry : others_) {
    const Path place = folder / entry.path().lexically_relative(root_);
    if (fs::exists(place)) continue;
    if (os::is_folder(entry)) {
      fs::create_directory(place);
    } else {
      os::write_file(place, "");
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
