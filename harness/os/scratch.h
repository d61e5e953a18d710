#pragma once

#include "os/files.h"

namespace crashrate::os {

/// $TMPDIR, or else /tmp.
fs::path tmp_folder();

/// A new private folder in `parent`.
fs::path make_unique_folder(const fs::path& parent, const std::string& prefix = "crashrate-");

/// A private folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const fs::path& parent = tmp_folder()) : path_(make_unique_folder(parent)) {}
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { remove_tree(path_); }

  [[nodiscard]] const fs::path& path() const { return path_; }

  /// It becomes empty and private again, under a name that it has not had.
  void renew();

 private:
  fs::path path_;
  int renewals_ = 0;
};

/// A temporary folder that outlives no harness for long: if its owner is killed, the next to be made in the
/// same place removes it.
class ScratchFolder {
 public:
  explicit ScratchFolder(const fs::path& parent = tmp_folder());
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { remove_tree(path_); }

  [[nodiscard]] const fs::path& path() const { return path_; }
  /// A fork that takes the folder over must keep this open.
  [[nodiscard]] const Fd& lock() const { return lock_; }

 private:
  fs::path path_;
  Fd lock_;
};

/// A folder that only one harness at a time may write into. It is made if it is missing, and then removed if
/// it stays empty.
class ClaimedFolder {
 public:
  explicit ClaimedFolder(fs::path path);
  ClaimedFolder(const ClaimedFolder&) = delete;
  ClaimedFolder& operator=(const ClaimedFolder&) = delete;
  ~ClaimedFolder();

  /// False if another has it.
  [[nodiscard]] bool is_ours() const { return is_ours_; }

 private:
  fs::path path_;
  bool was_made_;
  Fd lock_;
  bool is_ours_;
};

}  // namespace crashrate::os
