#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "os/fd.h"

namespace crashrate::os {

/// Sees which files are used under some folders, without stopping or changing the process that uses them.
/// The kernel does not say which process that was.
class FolderWatch {
 public:
  using Path = std::filesystem::path;

  struct Use {
    Path file;
    bool changed = false;  ///< It was made or written to. Otherwise it was closed.
  };

  struct Uses {
    std::vector<Use> in_order;
    bool is_partial = false;
  };

  /// It stays out of each folder for which `skips` holds.
  explicit FolderWatch(std::function<bool(const Path&)> skips) : skips_(std::move(skips)) {}

  /// A file, or a folder with the nearest thousand folders under it. It follows links.
  void add(const Path& root);

  /// What has happened since the last call.
  Uses take();

 private:
  void walk(const Path& root);

  std::function<bool(const Path&)> skips_;
  Fd events_;
  std::set<Path> roots_;
  std::map<int, Path> watched_;
  bool is_partial_ = false;
};

}  // namespace crashrate::os
