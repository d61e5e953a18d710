#include "fence/overlays.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <mntent.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <csignal>

#include "base/time.h"
#include "os/deadline.h"
#include "os/files.h"
#include "os/proc.h"
#include "os/process.h"
#include "os/scratch.h"

namespace crashrate {
namespace {

Strings mount_points() {
  Strings points;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"), endmntent);
  while (const mntent* entry = table ? getmntent(table.get()) : nullptr) points.emplace_back(entry->mnt_dir);
  return points;
}

/// In an ordinary user's namespace, an overlay cannot copy what has another owner or group, and so cannot
/// take a write to it or below it.
bool is_foreign(const fs::path& place) {
  struct stat info{};
  return geteuid() != 0 && lstat(place.c_str(), &info) == 0 &&
         (info.st_uid != geteuid() || info.st_gid != getegid());
}

/// The top-level folders that can hold data, and what else it takes to cover the `wanted` ones. An overlay
/// would hide what is mounted below it.
Strings folders_to_cover(const Strings& wanted) {
  const Strings mounts = mount_points();
  const auto is_plain = [&](const fs::path& folder) {
    return std::ranges::none_of(
        mounts, [&](const std::string& point) { return point != folder && os::is_within(point, folder); });
  };
  const auto is_system = [](const fs::path& folder) {
    return contains(" /usr /etc /boot /bin /sbin /lib /lib32 /lib64 /run /proc /sys /dev /lost+found ",
                    " " + folder.string() + " ");
  };
  std::set<std::string> covered;
  for (const auto& top : os::glob("/", "*")) {
    if (!is_system(top) && !fs::is_symlink(top) && os::is_folder(top) && is_plain(top) &&
        access(top.c_str(), R_OK | X_OK) == 0)
      covered.insert(top);
  }
  for (const auto& name : wanted) {
    std::error_code missing;
    fs::path folder = fs::canonical(name, missing);
    if (missing || !os::is_folder(folder) || !is_plain(folder)) continue;
    const auto can_widen = [&] {
      const fs::path parent = folder.parent_path();
      return !is_foreign(folder) && !is_system(parent) && is_plain(parent) &&
             !std::ranges::count(mounts, folder.string());
    };
    while (can_widen()) folder = folder.parent_path();
    covered.insert(folder);
  }
  return {covered.begin(), covered.end()};
}

/// An overlay hides a real folder's entries by a mark in memory, which has no place for one before Linux 6.6.
bool can_hide_folders() {
  static const bool answer =
      fsetxattr(os::Fd(memfd_create("mark", MFD_CLOEXEC), "make a file in memory").get(), "user.mark", "y", 1,
                0) == 0;
  return answer;
}

Strings bubblewrap_command(const FencePlan& plan, const Strings& covered, const Strings& writable) {
  Strings words{"bwrap", "--die-with-parent", "--unshare-ipc", "--ro-bind", "/", "/"};
  const auto add = [&](const Strings& more) { words.insert(words.end(), more.begin(), more.end()); };
  // Bubblewrap cannot make these read-only and leave them working, so the guard alone protects them.
  add({"--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc"});
  for (const auto& folder : covered) add({"--overlay-src", folder, "--tmp-overlay", folder});
  for (const auto& path : writable) add({"--dev-bind", path, path});
  if (!plan.shown_file.empty()) add({"--ro-bind", plan.shown_file, plan.shown_place});
  // This holds the namespaces until they have been opened.
  add({"/bin/sh", "-c", "echo $$; kill -STOP $$"});
  return words;
}

/// The first line that it prints, or all that there is once it has ended.
std::string first_line(os::Fd& output) {
  std::string text;
  for (const os::Deadline deadline(Seconds(30));
       output.is_open() && !contains(text, "\n") && !deadline.passed();) {
    os::wait_readable(std::array<const os::Fd*, 1>{&output}, deadline.left());
    text += os::read_available(output);
  }
  return text.substr(0, text.find('\n'));
}

/// Returns the root of the holder's files.
os::Fd open_namespaces(pid_t holder, os::Confinement& confinement) {
  const auto open_file = [&](const char* name, int flags) {
    return os::Fd(open(os::proc::file(holder, name).c_str(), flags | O_CLOEXEC),
                  "open the fence's namespace");
  };
  os::Fd mounts = open_file("ns/mnt", O_RDONLY);
  // Root needs no user namespace, in which it could not read other users' files.
  os::Fd users(ioctl(mounts.get(), NS_GET_USERNS), "open the fence's namespace");
  if (!os::is_same_file(users.path(), "/proc/self/ns/user"))
    confinement.namespaces.push_back(std::move(users));
  confinement.namespaces.push_back(open_file("ns/ipc", O_RDONLY));
  confinement.namespaces.push_back(std::move(mounts));
  return open_file("root", O_PATH);
}

}  // namespace

std::unique_ptr<Overlays> Overlays::make(const FencePlan& plan, Strings writable, NoteRefusal note,
                                         os::Confinement& confinement) {
  const Variables variables = os::current_variables();
  if (!os::find_program("bwrap", variables)) throw Unavailable("bubblewrap (bwrap) is not on the PATH");
  Strings covered = folders_to_cover(
      concat({plan.project, {os::lookup(variables, "HOME"), os::tmp_folder(), "/var/tmp", "/dev/shm"}}));
  os::Pipe output = os::make_pipe();
  const os::Child tool({.command = bubblewrap_command(plan, covered, writable),
                        .variables = {{"PATH", os::lookup(variables, "PATH")}},
                        .directory = "/",
                        .standard_output = &output.write,
                        .standard_error = &output.write});
  output.write.close();
  const std::string line = first_line(output.read);
  const auto holder = static_cast<pid_t>(to_integer(line).value_or(0));
  const std::shared_ptr<void> end_tool(nullptr, [&](void*) {
    kill(holder > 0 ? holder : tool.pid(), SIGKILL);
    os::wait_for_exit(tool.pid(), Seconds(5));
  });
  if (contains(line, "--overlay-src"))
    throw Unavailable("bubblewrap is older than 0.11, and has no overlays");
  if (holder <= 0) throw Unavailable("{}", line.empty() ? "bubblewrap gave no answer" : one_line(line, 200));
  return std::unique_ptr<Overlays>(new Overlays(open_namespaces(holder, confinement), std::move(covered),
                                                std::move(writable), std::move(note)));
}

Overlays::Overlays(os::Fd root, Strings covered, Strings writable, NoteRefusal note)
    : FileGuard(FileView(root.path()), std::move(writable), std::move(note)),
      root_(std::move(root)),
      covered_(std::move(covered)) {}

bool Overlays::takes_writes(const std::string& path) {
  if (is_writable(path)) return true;
  const auto overlay = std::ranges::find_if(covered_.rbegin(), covered_.rend(),
                                            [&](const std::string& top) { return os::is_within(path, top); });
  if (overlay == covered_.rend()) return false;
  for (fs::path place = path; place != *overlay; place = place.parent_path()) {
    if (is_foreign(view().real_place(place))) return false;
  }
  return true;
}

std::string Overlays::place_for_socket(const FoundFile& file) {
  if (takes_writes(file.path)) return file.path;
  refuse(file.path);
  return "";
}

os::CallAnswer Overlays::change(const FileCall& call, const std::vector<FoundFile>& files) {
  // An overlay cannot rename a real folder. `mv` and `shutil.move` then copy it.
  const FoundFile& first = files.front();
  if (call.action == FileAction::rename && first.type == S_IFDIR && !is_writable(first.path) &&
      !has_created(first.path) && os::is_folder(first.path))
    return refuse(first.path, EXDEV);
  // The kernel would answer with an I/O error, and the user would not learn that the fence was the cause.
  std::error_code ignored;
  if (!can_hide_folders() && !is_writable(first.path) &&
      ((call.removes_folder && os::is_folder(first.path) && !fs::is_empty(first.path, ignored)) ||
       (call.makes_folder && first.type == 0 && fs::exists(fs::symlink_status(first.path, ignored)))))
    return refuse(first.path);
  for (const FoundFile& file : std::span(files).subspan(call.action == FileAction::link ? 1 : 0)) {
    // Removing a file does not copy it.
    const bool is_removed = call.action == FileAction::remove;
    if (!takes_writes(is_removed && !is_writable(file.path) ? fs::path(file.path).parent_path().string()
                                                            : file.path))
      return refuse(file.path);
  }
  return os::CallAnswer::proceed();
}

}  // namespace crashrate
