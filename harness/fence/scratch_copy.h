#pragma once

#include "fence/file_guard.h"

namespace crashrate {

/// The fence's files where there are no namespaces. Landlock keeps the trial from changing the real ones, and
/// this makes its changes on copies, each made when it is first needed.
class ScratchCopy final : public FileGuard {
 public:
  using FileGuard::FileGuard;

  /// Puts a copy of the file at that path.
  void show(const fs::path& file, const std::string& place);
  std::string place_for_socket(const FoundFile& file) override;

 private:
  os::CallAnswer read(const FileCall& call) override;
  os::CallAnswer change(const FileCall& call, const std::vector<FoundFile>& files) override;

  os::CallAnswer enter(const FoundFile& file);
  os::CallAnswer write(const FileCall& call, const FoundFile& file);
  os::CallAnswer remove(const FileCall& call, const FoundFile& file);
  /// With all that is in it. False if some of that is a pipe, a socket or a device.
  bool copy_whole(const FoundFile& file);
  os::CallAnswer rename(const FileCall& call, const FoundFile& from, const FoundFile& to);
  /// The error for putting a file or a folder in this one's place, or for removing it as that; or 0.
  int obstacle_to_replacing(const FoundFile& file, bool as_folder);
  /// Hides the real file, and returns the place for what comes in its stead.
  std::string make_way(const FoundFile& file);
};

}  // namespace crashrate
