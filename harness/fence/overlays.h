#pragma once

#include <memory>

#include "fence/file_guard.h"
#include "os/child.h"

namespace crashrate {

/// The fence's files where there are namespaces. Bubblewrap makes one in which all is read-only, with the
/// kernel's overlays on the folders that may hold the user's work. Their writes go to memory.
///
/// The trial joins that namespace, and is not started by bubblewrap, so its ids, parent and exit status are
/// what they would be without a fence.
class Overlays final : public FileGuard {
 public:
  /// Adds the namespaces to `confinement`. Throws Unavailable.
  static std::unique_ptr<Overlays> make(const FencePlan& plan, Strings writable, NoteRefusal note,
                                        os::Confinement& confinement);

  std::string place_for_socket(const FoundFile& file) override;

 private:
  Overlays(os::Fd root, Strings covered, Strings writable, NoteRefusal note);

  os::CallAnswer read(const FileCall& /*call*/) override { return os::CallAnswer::proceed(); }
  os::CallAnswer change(const FileCall& call, const std::vector<FoundFile>& files) override;
  bool takes_writes(const std::string& path);

  os::Fd root_;
  Strings covered_;  ///< The folders with an overlay, each after those that hold it.
};

}  // namespace crashrate
