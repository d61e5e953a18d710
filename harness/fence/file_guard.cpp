#include "fence/file_guard.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/files.h"
#include "os/tree.h"

namespace crashrate {
namespace {

bool is_trials_own_in_proc(const std::string& path) {
  const Strings names = split(path, "/");
  const auto pid = names.size() > 2 && names[0] == "proc" ? to_integer(names[1]) : std::nullopt;
  return pid && os::is_descendant(static_cast<pid_t>(*pid));
}

/// Writing to these acts on the machine or on another process, so no copy can take the write.
bool is_special(const FileCall& call, const FoundFile& file) {
  if (os::is_within(file.path, "/proc") || os::is_within(file.path, "/sys")) return true;
  const bool is_device = file.type == S_IFCHR || file.type == S_IFBLK;
  return call.action == FileAction::open && is_device;
}

/// The error that the call gets anywhere, whatever the rights; or 0.
int plain_error(const FileCall& call, const std::vector<FoundFile>& files) {
  for (const FoundFile& file : files) {
    if (file.error != 0) return file.error;
  }
  const bool may_create = call.action == FileAction::create || (call.open_flags & O_CREAT) != 0;
  if (files.front().type == 0 && !may_create) return ENOENT;
  const bool must_create = call.action == FileAction::create || call.action == FileAction::link ||
                           (~call.open_flags & (O_CREAT | O_EXCL)) == 0 ||
                           (call.rename_flags & RENAME_NOREPLACE) != 0;
  return must_create && files.back().type != 0 ? EEXIST : 0;
}

}  // namespace

std::vector<fs::path> harmless_devices() {
  return os::glob("/dev",
                  "{null,zero,full,random,urandom,tty,ptmx,pts,nvidia*,dri,kfd,dxg,accel,gdrdrv,infiniband}");
}

bool FileGuard::is_writable(const std::string& path) const {
  return std::ranges::any_of(writable_, [&](const std::string& one) { return os::is_within(path, one); });
}

os::CallAnswer FileGuard::refuse(const std::string& path, int error) {
  note_({Refusal::Kind::write, path});
  return os::CallAnswer::fail(error);
}

/// As app.db-journal is to app.db. To keep the writes to one and drop those to the other would damage it.
bool FileGuard::is_companion(const std::string& path) const {
  return !is_writable(path) && std::ranges::any_of(writable_, [&](const std::string& one) {
    return path.starts_with(one) && os::is_file(one);
  });
}

int FileGuard::lack_of_rights(const FileCall& call, const FoundFile& file) const {
  // The owner may change a file's mode and times even if it is not writable.
  if (call.action == FileAction::change || file.is_copied ||
      (call.action == FileAction::link && file.type != 0))
    return 0;
  const bool changes_content = call.action == FileAction::open && file.type != 0;
  const fs::path place = view_.real_place(file.path);
  const bool is_denied = access((changes_content ? place : place.parent_path()).c_str(), W_OK) != 0;
  return is_denied && errno == EACCES ? EACCES : 0;
}

os::CallAnswer FileGuard::change_special(const FileCall& call, const FoundFile& file) {
  const auto holds_it = [&](const fs::path& device) { return os::is_within(file.path, device); };
  if (!is_writable(file.path) && !is_trials_own_in_proc(file.path) &&
      std::ranges::none_of(harmless_devices(), holds_it))
    return refuse(file.path);
  return file.side == FoundFile::Side::real ? os::CallAnswer::proceed()
                                            : carry_out(call, {view_.real_place(file.path)});
}

os::CallAnswer FileGuard::answer(const FileCall& call) {
  const bool only_reads = call.action == FileAction::look || call.action == FileAction::enter ||
                          (call.action == FileAction::open && !call.opens_to_write());
  if (call.paths.empty()) return only_reads ? os::CallAnswer::proceed() : os::CallAnswer::fail(ENOENT);
  if (only_reads) return read(call);

  std::vector<FoundFile> files;
  for (const auto& path : call.paths)
    files.push_back(view_.find(path, files.empty() && call.follows_link, call.tid));
  if (const int error = plain_error(call, files)) return os::CallAnswer::fail(error);
  // Giving a name to a file that has none changes only the new name's folder.
  const FoundFile& changed = call.action == FileAction::link ? files.back() : files.front();
  if (is_special(call, changed)) return change_special(call, changed);
  for (const FoundFile& file : files) {
    if (const int error = lack_of_rights(call, file)) return os::CallAnswer::fail(error);
    if (is_companion(file.path)) return refuse(file.path);
  }
  // What is kept and what is dropped are on two file systems.
  if (is_writable(files.front().path) != is_writable(files.back().path) &&
      !os::is_within(files.front().path, "/proc"))
    return refuse(is_writable(files.front().path) ? files.back().path : files.front().path, EXDEV);
  if (call.action == FileAction::create && created_.size() < 10'000) created_.insert(changed.path);
  return change(call, files);
}

}  // namespace crashrate
