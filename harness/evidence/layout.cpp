#include "evidence/layout.h"

#include "os/files.h"

namespace crashrate {
namespace {

/// Its path below site-packages; empty if it is not there.
std::string within_packages(const std::string& file) {
  constexpr std::string_view folder = "/site-packages/";
  return contains(file, folder) ? file.substr(file.rfind(folder) + folder.size()) : "";
}

}  // namespace

Layout::Layout(const std::set<fs::path>& files, const fs::path& folder, const Strings& written, fs::path home,
               const fs::path& top)
    : home_(std::move(home)) {
  std::set<fs::path> folders;
  for (const auto& file : files) {
    if (within_packages(file).empty()) folders.insert(file.parent_path());
  }
  if (!top.empty()) folders.insert({top, folder});
  const bool runs_among_them =
      std::ranges::any_of(folders, [&](const fs::path& one) { return os::is_within(one, folder); });
  root_ = runs_among_them || folders.empty() ? folder : *folders.begin();
  for (const auto& one : folders) {
    while (!os::is_within(one, root_) && root_.has_relative_path()) root_ = root_.parent_path();
  }
  if (runs_among_them) directory_ = place_of(folder);

  std::ranges::copy_if(written, std::back_inserter(written_),
                       [&](const fs::path& one) { return os::is_within(one, root_); });
  folders.insert(written_.begin(), written_.end());
  known_.insert(files.begin(), files.end());
  for (fs::path one : folders) {
    for (; os::is_within(one, root_) && !os::is_within(home_, one) && one.has_relative_path();
         one = one.parent_path())
      known_.insert(one);
  }
}

fs::path Layout::without_user(const fs::path& path) const {
  const bool shows_user = root_ != home_ && os::is_within(home_, root_) && os::is_within(path, home_);
  return shows_user ? root_ / "home" / path.lexically_relative(home_) : path;
}

std::string Layout::place_of(const fs::path& file) const {
  if (const std::string module = within_packages(file); !module.empty())
    return fs::path(packages_folder) / module;
  return without_user(file).lexically_relative(root_).lexically_normal();
}

std::pair<std::string, std::string> Layout::relation_to(const fs::path& top) const {
  if (os::is_within(top, root_)) return {without_user(top).lexically_relative(root_).lexically_normal(), "."};
  if (os::is_within(root_, top)) return {".", root_.lexically_relative(top)};
  return {};
}

std::string Layout::name_of(const fs::path& file) const {
  const fs::path name = fs::path(place_of(file)).lexically_relative(directory_);
  return name.filename() == "." && name.has_parent_path() ? name.parent_path() : name;
}

std::string Layout::with_names(std::string text) const {
  const auto is_edge = [&](std::size_t at) {
    return at >= text.size() || contains(" \t\r\n\"'\\:,;=()", text.substr(at, 1));
  };
  for (const auto& path : known_) {
    const bool takes_new_files = contains(written_, path);
    for (auto at = text.find(path); at != std::string::npos; at = text.find(path, at + 1)) {
      const auto end = at + path.size();
      const bool goes_on = end < text.size() && text[end] == '/';
      const bool names_new_file =
          goes_on && takes_new_files &&
          !contains(text.substr(end + 1, text.find_first_of(" \n\"'", end) - end - 1), "/");
      if (is_edge(at - 1) && (is_edge(end) || (goes_on && is_edge(end + 1)) || names_new_file))
        text.replace(at, path.size(), name_of(path));
    }
  }
  return text;
}

}  // namespace crashrate
