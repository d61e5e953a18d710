#include "os/scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/machine.h"
#include "os/variables.h"

namespace crashrate::os {
namespace {

void remove_if_abandoned(const fs::path& folder) {
  const Fd held = try_open(folder);
  struct stat info{};
  if (lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
      flock(held.get(), LOCK_EX | LOCK_NB) == 0)
    remove_tree(folder);
}

}  // namespace

fs::path tmp_folder() {
  const std::string chosen = variable("TMPDIR");
  return chosen.empty() ? "/tmp" : chosen;
}

fs::path make_unique_folder(const fs::path& parent, const std::string& prefix) {
  std::string name = fs::absolute(parent) / (prefix + "XXXXXX");
  if (mkdtemp(name.data()) == nullptr) throw_errno("make a folder in " + parent.string());
  return name;
}

void TemporaryFolder::renew() {
  // A rename is far cheaper than a new folder, for which a disk must find a block.
  struct stat info{};
  std::error_code error;
  fs::path renamed = path_;
  renamed.replace_extension(std::to_string(++renewals_));
  if (lstat(path_.c_str(), &info) == 0 && info.st_mode == (S_IFDIR | S_IRWXU) &&
      fs::directory_iterator(path_, error) == fs::directory_iterator() && !error &&
      rename(path_.c_str(), renamed.c_str()) == 0) {
    path_ = std::move(renamed);
    return;
  }
  remove_tree(path_);
  // A trial that clears out $TMPDIR takes the parent too.
  fs::create_directories(path_.parent_path());
  path_ = make_unique_folder(path_.parent_path());
}

ScratchFolder::ScratchFolder(const fs::path& parent) {
  // A lock on a folder does not reach other machines that share it.
  const std::string prefix =
      "crashrate-scratch-" + std::to_string(std::hash<std::string>()(host_name()) % 1'000'000) + "-";
  for (const auto& folder : glob(parent, prefix + "??????")) remove_if_abandoned(folder);
  // Another harness may sweep it away before it is locked.
  do {
    path_ = make_unique_folder(parent, prefix);
    lock_ = try_open(path_);
    TEMP_FAILURE_RETRY(flock(lock_.get(), LOCK_SH));
  } while (!is_folder(path_));
}

ClaimedFolder::ClaimedFolder(fs::path path)
    : path_(std::move(path)),
      was_made_(fs::create_directories(path_)),
      lock_(try_open(path_)),
      // Some network file systems have no such locks.
      is_ours_(flock(lock_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {}

ClaimedFolder::~ClaimedFolder() {
  if (was_made_ && is_ours_) remove_if_empty(path_);
}

}  // namespace crashrate::os
