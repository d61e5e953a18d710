#include "fence/file_view.h"

#include <sys/stat.h>

#include "os/files.h"

namespace crashrate {
namespace {

using Side = FoundFile::Side;

// The parts of the store. Their names are short, because the path of a socket may have only 107 bytes.
constexpr auto copies_of_root = "/r";
constexpr auto copies_of_tmp = "/t";
constexpr auto listings = "/l";

mode_t type_at(const std::string& place) {
  struct stat info{};
  return lstat(place.c_str(), &info) == 0 ? info.st_mode & S_IFMT : 0;
}

std::string path_in(const std::string& folder, const std::string& name) {
  return (folder == "/" ? "" : folder) + "/" + name;
}

FileView::Entries names_at(const std::string& folder) {
  FileView::Entries names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    mode_t& type = names[entry->path().filename()] = S_IFLNK;
    if (!entry->is_symlink(error)) type = entry->is_directory(error) ? S_IFDIR : S_IFREG;
  }
  return names;
}

}  // namespace

/// Follows one path, name by name, as the kernel would if the copies were in the real files' places.
class FileView::Walk {
 public:
  Walk(FileView& view, pid_t tid) : view_(view), tid_(tid) {}

  FoundFile follow(const std::string& path, bool follows_link) && {
    constexpr int most_links = 40;
    start_from_root(path);
    for (int links = 0; !names_.empty();) {
      const std::string name = std::move(names_.back());
      names_.pop_back();
      if (here().type != S_IFDIR) return {.error = here().type == 0 ? ENOENT : ENOTDIR, .side = side_};
      if (name == ".") continue;
      if (name == "..") {
        go_up();
        continue;
      }
      go_down(name);
      if (here().type == S_IFLNK && (follows_link || !names_.empty())) {
        if (++links > most_links) return {.error = ELOOP};
        follow_link();
      }
    }
    here().side = side_;
    return here();
  }

 private:
  FoundFile& here() { return trail_.back(); }

  void add_names(const std::string& path) {
    const Strings names = split(path, "/");
    names_.insert(names_.end(), names.rbegin(), names.rend());
  }

  void start_from_root(const std::string& path) {
    trail_ = {{.path = "/", .type = S_IFDIR, .is_real = true, .is_copied = !view_.store_.empty()}};
    Side side = Side::real;
    std::string rest = path;
    has_passed_tmp_ = true;
    if (view_.holds(path)) {
      side = Side::copy;
      rest = path.substr(view_.store_.size() + 2);
      const std::string part = path.substr(view_.store_.size(), 2);
      if (part == copies_of_tmp) {
        rest.insert(0, view_.tmp_);
        has_passed_tmp_ = false;
      } else if (part == listings) {
        side = Side::neither;
        const std::size_t end = std::min(rest.find('/', 1), rest.size());
        rest.replace(0, end, view_.listed_[rest.substr(0, end)]);
      }
    }
    if (side_ != Side::neither) side_ = side;
    add_names(rest);
  }

  /// The kernel goes on from here only if this is there on its side.
  void require_on_side() {
    const FoundFile& file = here();
    const bool is_there =
        side_ == Side::copy ? file.is_copied : file.is_real && (!file.is_copied || file.type == S_IFDIR);
    if (!is_there) side_ = Side::neither;
  }

  void go_down(const std::string& name) {
    const bool is_self = here().path == "/proc" && (name == "self" || name == "thread-self");
    trail_.push_back(view_.entry(here(), is_self ? std::to_string(tid_) : name));
    if (side_ == Side::real && view_.hidden_.contains(here().path)) side_ = Side::neither;
    if (side_ == Side::copy && here().path == view_.tmp_ && std::exchange(has_passed_tmp_, true))
      side_ = Side::neither;
  }

  void go_up() {
    require_on_side();
    if (side_ == Side::copy && (here().path == view_.tmp_ || trail_.size() == 1)) side_ = Side::neither;
    if (trail_.size() > 1) trail_.pop_back();
  }

  void follow_link() {
    require_on_side();
    const FoundFile link = here();
    std::error_code gone;
    const std::string target =
        fs::read_symlink(link.is_copied ? view_.place_of_copy(link.path) : view_.real_place(link.path), gone);
    // A descriptor may lead to a pipe, or to a file with no name. Only the kernel can follow that.
    const bool is_descriptor = link.path.starts_with("/proc/") && contains(link.path, "/fd/");
    if (is_descriptor && (!target.starts_with('/') || target.ends_with(" (deleted)"))) {
      here().type = S_IFREG;
    } else if (target.starts_with('/')) {
      start_from_root(target);
    } else {
      trail_.pop_back();
      add_names(target);
    }
  }

  FileView& view_;
  pid_t tid_;
  std::vector<FoundFile> trail_;  ///< From the root to here.
  Strings names_;                 ///< Those that are left, the next one last.
  Side side_ = Side::real;
  bool has_passed_tmp_ = true;  ///< The copies of $TMPDIR lie apart from those of its parent.
};

FileView::FileView(const fs::path& store, std::string tmp) : store_(store), tmp_(std::move(tmp)) {
  for (const char* part : {copies_of_root, copies_of_tmp, listings}) fs::create_directory(store_ + part);
}

bool FileView::holds(const std::string& path) const {
  return !store_.empty() && path.starts_with(store_) &&
         std::ranges::any_of(std::array{copies_of_root, copies_of_tmp, listings},
                             [&](const char* part) { return os::is_within(path, store_ + part); });
}

std::string FileView::place_of_copy(const std::string& path) const {
  if (os::is_within(path, tmp_)) return store_ + copies_of_tmp + path.substr(tmp_.size());
  return store_ + copies_of_root + path;
}

FoundFile FileView::find(const std::string& path, bool follows_link, pid_t tid) {
  return Walk(*this, tid).follow(path, follows_link);
}

FoundFile FileView::entry(const FoundFile& folder, const std::string& name) {
  FoundFile file{.path = path_in(folder.path, name)};
  if (folder.is_real && !hidden_.contains(file.path)) {
    file.type = real_folders_.contains(file.path) ? S_IFDIR : type_at(real_place(file.path));
    file.is_real = file.type != 0;
    // In another namespace, the trial itself changes the folders that are seen here.
    if (file.type == S_IFDIR && root_.empty()) real_folders_.insert(file.path);
  }
  const bool may_be_copied = (folder.is_copied && is_touched_) || file.path == tmp_;
  if (const mode_t type = may_be_copied ? type_at(place_of_copy(file.path)) : 0) {
    file.type = type;
    file.is_copied = true;
  }
  return file;
}

std::string FileView::make_copy(const FoundFile& file, bool with_content) {
  const fs::path place = place_of_copy(file.path);
  if (file.is_copied) return place;
  const fs::path real = real_place(file.path);
  const fs::path folder = fs::path(file.path).parent_path();
  fs::create_directories(place_of_copy(folder));
  is_touched_ = true;
  if (file.type == 0) changed_folders_.insert(folder);
  if (file.type == S_IFDIR) {
    fs::create_directory(place);
  } else if (file.type == S_IFLNK) {
    fs::copy_symlink(real, place);
  } else if (file.type != 0 && with_content) {
    fs::copy_file(real, place);
    fs::last_write_time(place, fs::last_write_time(real));
  } else if (file.type != 0) {
    os::write_file(place, "");
    fs::permissions(place, fs::status(real).permissions());
  }
  return place;
}

void FileView::hide(const std::string& path) {
  const fs::path folder = fs::path(path).parent_path();
  fs::create_directories(place_of_copy(folder));
  changed_folders_.insert(folder);
  hidden_.insert(path);
  is_touched_ = true;
}

FileView::Entries FileView::entries_of(const FoundFile& folder) const {
  auto names = folder.is_real ? names_at(real_place(folder.path)) : FileView::Entries{};
  std::erase_if(names, [&](const auto& one) { return hidden_.contains(path_in(folder.path, one.first)); });
  if (folder.is_copied) names.merge(names_at(place_of_copy(folder.path)));
  return names;
}

std::string FileView::place_to_read(const FoundFile& file, bool is_listed) {
  if (file.type == S_IFDIR && file.is_real)
    return changed_folders_.contains(file.path) ? listing_of(file, is_listed) : real_place(file.path);
  return file.is_copied ? place_of_copy(file.path) : real_place(file.path);
}

/// The kernel lists only one folder at a time, so this one has an empty stand-in for each entry of both. A
/// call that starts from it is led to the entry itself.
std::string FileView::listing_of(const FoundFile& folder, bool is_filled) {
  const std::string name = "/" + fingerprint({folder.path});
  const fs::path listing = store_ + listings + name;
  if (listed_.emplace(name, folder.path).second) fs::create_directory(listing);
  if (is_filled) {
    auto missing = entries_of(folder);
    for (const auto& [present, type] : names_at(listing)) {
      const auto wanted = missing.find(present);
      if (wanted != missing.end() && wanted->second == type) {
        missing.erase(wanted);
      } else {
        fs::remove(listing / present);
      }
    }
    for (const auto& [absent, type] : missing) {
      if (type == S_IFDIR) {
        fs::create_directory(listing / absent);
      } else if (type == S_IFLNK) {
        fs::create_symlink(absent, listing / absent);
      } else {
        mknod((listing / absent).c_str(), S_IFREG | S_IRUSR, 0);
      }
    }
  }
  // Python looks for a new module only once its folder's time has changed.
  fs::last_write_time(listing, fs::last_write_time(place_of_copy(folder.path)));
  return listing;
}

}  // namespace crashrate
