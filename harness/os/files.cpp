#include "os/files.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <system_error>

#include "os/machine.h"
#include "os/signals.h"

namespace crashrate::os {
namespace {

void make_folders_writable(const fs::path& root) {
  std::error_code ignored;
  if (!fs::is_directory(fs::symlink_status(root, ignored))) return;
  fs::permissions(root, fs::perms::owner_all, fs::perm_options::add, ignored);
  for (fs::directory_iterator entry(root, ignored), end; entry != end; entry.increment(ignored))
    make_folders_writable(entry->path());
}

void write_with(int mode, const fs::path& file, std::string_view bytes) {
  const Fd target(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | mode, 0666), "write " + file.string());
  for (std::span rest(bytes); !rest.empty();) {
    const ssize_t size = TEMP_FAILURE_RETRY(write(target.get(), rest.data(), rest.size()));
    if (size < 0) throw_errno("write " + file.string());
    rest = rest.subspan(size);
  }
}

}  // namespace

Fd try_open(const fs::path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  return descriptor < 0 ? Fd() : Fd(descriptor, "");
}

bool starts_with_bytes(const fs::path& file, std::string_view bytes) {
  Fd source = is_file(file) ? try_open(file) : Fd();
  return read_available(source).starts_with(bytes);
}

std::string read_part(const fs::path& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(
      std::max<ssize_t>(0, pread(try_open(file).get(), bytes.data(), size, static_cast<off_t>(offset))));
  return bytes;
}

std::string read_file(const fs::path& file) {
  const Fd source(open(file.c_str(), O_RDONLY | O_CLOEXEC), "read " + file.string());
  std::string bytes;
  std::array<char, 16384> buffer{};
  while (const ssize_t size = TEMP_FAILURE_RETRY(read(source.get(), buffer.data(), buffer.size()))) {
    if (size < 0) throw_errno("read " + file.string());
    bytes.append(buffer.data(), size);
  }
  return bytes;
}

std::optional<std::string> try_read_file(const fs::path& file) {
  try {
    return read_file(file);
  } catch (const std::system_error&) {
    return std::nullopt;
  }
}

std::string read_or_empty(const fs::path& file) {
  return try_read_file(file).value_or("");
}

void write_file(const fs::path& file, std::string_view bytes) {
  write_with(O_TRUNC, file, bytes);
}

void append_file(const fs::path& file, std::string_view bytes) {
  write_with(O_APPEND, file, bytes);
}

void publish_file(const fs::path& file, std::string_view bytes) {
  const fs::path draft = file.parent_path() / (".draft-" + host_name() + "-" + std::to_string(getpid()));
  try {
    write_file(draft, bytes);
    fs::rename(draft, file);
  } catch (const std::system_error& failure) {
    unlink(draft.c_str());
    throw std::system_error(failure.code(), "cannot write " + file.string());
  }
}

void replace_file(const fs::path& file, std::string_view bytes) {
  const fs::file_status old = fs::status(file);
  // /dev/stdout may lead to a regular file, which its opener must go on seeing.
  const bool is_stream =
      (exists(old) && !is_regular_file(old)) || is_within(file, "/dev") || is_within(file, "/proc");
  const fs::path place = is_stream ? file : fs::weakly_canonical(fs::absolute(file));
  if (is_stream || access(place.parent_path().c_str(), W_OK) != 0) {
    write_file(place, bytes);
    return;
  }
  publish_file(place, bytes);
  if (exists(old)) fs::permissions(place, old.permissions());
}

bool make_private_folder(const fs::path& folder) {
  const fs::path whole = (fs::absolute(folder) / "").parent_path();
  fs::create_directories(whole.parent_path());
  if (mkdir(whole.c_str(), S_IRWXU) == 0) return true;
  if (!is_folder(whole)) throw_errno("make " + folder.string());
  return false;
}

bool can_write(const fs::path& file) {
  if (access(file.c_str(), F_OK) == 0) return !is_folder(file) && access(file.c_str(), W_OK) == 0;
  const fs::path folder = fs::absolute(file).parent_path();
  return is_folder(folder) && access(folder.c_str(), W_OK) == 0;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_executable(const fs::path& path) {
  return access(path.c_str(), X_OK) == 0 && is_file(path);
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && (path / "").string().starts_with((folder / "").string());
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

fs::path repository_holding(const fs::path& path) {
  std::error_code ignored;
  for (fs::path folder = path; folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::exists(folder / ".git", ignored)) return folder;
  }
  return {};
}

bool is_prefix(const fs::path& folder) {
  return is_file(folder / "pyvenv.cfg") || is_folder(folder / "conda-meta");
}

std::vector<fs::path> glob(const fs::path& folder, const std::string& pattern) {
  std::string literal;
  for (const char c : folder.string()) {
    if (std::string_view("*?[]{}\\").find(c) != std::string_view::npos) literal += '\\';
    literal += c;
  }
  glob_t found{};
  ::glob((fs::path(literal) / pattern).c_str(), GLOB_BRACE, nullptr, &found);
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::string with_any_depth(std::string pattern) {
  const std::string any_depth = "{,*/,*/*/,*/*/*/,*/*/*/*/,*/*/*/*/*/}";
  for (auto at = pattern.find("**/"); at != std::string::npos; at = pattern.find("**/"))
    pattern.replace(at, 3, any_depth);
  return pattern + "{,/" + any_depth + "*}";
}

void remove_tree(const fs::path& root) noexcept {
  std::error_code error;
  if (rmdir(root.c_str()) == 0) return;
  fs::remove_all(root, error);
  if (!error) return;
  make_folders_writable(root);
  fs::remove_all(root, error);
}

void remove_if_empty(const fs::path& folder) noexcept {
  rmdir(folder.c_str());
}

std::string identity_of(const fs::path& file) {
  struct stat info{};
  stat(file.c_str(), &info);
  return std::to_string(info.st_ino) + " " + std::to_string(info.st_size) + " " +
         std::to_string(info.st_mtim.tv_sec) + "." + std::to_string(info.st_mtim.tv_nsec);
}

std::string identity_of_tree(const fs::path& root) {
  if (!is_folder(root)) return identity_of(root);
  std::string identity;
  for (const auto& entry : glob(root, "*")) {
    if (entry.filename() != "__pycache__" && !fs::is_symlink(entry))
      identity += entry.filename().string() + identity_of_tree(entry);
  }
  return identity;
}

Seconds modified(const fs::path& file) {
  struct stat info{};
  stat(file.c_str(), &info);
  return std::chrono::seconds(info.st_mtim.tv_sec) + std::chrono::nanoseconds(info.st_mtim.tv_nsec);
}

std::int64_t size_of_file(const fs::path& file) {
  std::error_code ignored;
  return static_cast<std::int64_t>(fs::file_size(file, ignored));
}

std::int64_t size_of_tree(const fs::path& root) {
  std::uintmax_t size = 0;
  std::error_code ignored;
  for (fs::recursive_directory_iterator entry(root, ignored), end; entry != end; entry.increment(ignored)) {
    if (fs::is_regular_file(entry->symlink_status(ignored))) size += entry->file_size(ignored);
  }
  return static_cast<std::int64_t>(size);
}

FileLock::FileLock(const fs::path& file, std::int64_t byte)
    : file_(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666), "write " + file.string()), byte_(byte) {}

bool FileLock::try_take(Mode mode) {
  struct flock range{};
  range.l_type = mode == Mode::shared ? F_RDLCK : F_WRLCK;
  range.l_start = byte_;
  range.l_len = 1;
  if (fcntl(file_.get(), F_OFD_SETLK, &range) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) throw_errno("lock a file");
  return false;
}

void FileLock::take(Mode mode, const std::function<void()>& waiting) {
  for (bool first = true; !try_take(mode); first = false) {
    if (first) waiting();
    throw_if_interrupted();
    wait_readable({}, Seconds(0.02));
  }
}

bool is_network_file_system(std::uint32_t type) {
  // NFS, SMB, CIFS, SMB2, Lustre, GPFS, BeeGFS, Ceph, AFS, kAFS, PanFS, WekaFS, 9P, FUSE, GFS2 and OCFS2.
  constexpr auto network = std::to_array<std::uint32_t>(
      {0x6969, 0x517b, 0xff534d42, 0xfe534d42, 0x0bd00bd0, 0x47504653, 0x19830326, 0x00c36400, 0x5346414f,
       0x6b414653, 0xaad7aaea, 0x18031977, 0x01021997, 0x65735546, 0x01161970, 0x7461636f});
  return std::ranges::count(network, type) > 0;
}

bool is_on_network_file_system(const fs::path& path) {
  struct statfs info{};
  return statfs(path.c_str(), &info) == 0 && is_network_file_system(static_cast<std::uint32_t>(info.f_type));
}

}  // namespace crashrate::os
