#pragma once

#include <cerrno>
#include <functional>

#include "fence/file_call.h"
#include "fence/file_view.h"
#include "model/fence.h"

namespace crashrate {

using NoteRefusal = std::function<void(Refusal)>;

/// Decides what becomes of each call by which a fenced trial would change a file. Where the path may be
/// written, the kernel carries it out. Elsewhere the kind of fence makes it seem to work, or it is refused.
class FileGuard {
 public:
  /// The paths in `writable` have no links.
  FileGuard(FileView view, Strings writable, NoteRefusal note)
      : view_(std::move(view)), writable_(std::move(writable)), note_(std::move(note)) {}
  virtual ~FileGuard() = default;

  os::CallAnswer answer(const FileCall& call);

  [[nodiscard]] FileView& view() { return view_; }
  /// Whether writes there are real.
  [[nodiscard]] bool is_writable(const std::string& path) const;
  /// Whether the trial has made a folder at that path.
  [[nodiscard]] bool has_created(const std::string& path) const { return created_.contains(path); }
  /// Where a socket at that path can be made. Empty if it is refused.
  virtual std::string place_for_socket(const FoundFile& file) = 0;

 protected:
  /// For a call that changes nothing.
  virtual os::CallAnswer read(const FileCall& call) = 0;
  /// For a change to ordinary files, which the user's own rights allow. There is one for each of its paths.
  virtual os::CallAnswer change(const FileCall& call, const std::vector<FoundFile>& files) = 0;

  os::CallAnswer refuse(const std::string& path, int error = EROFS);

 private:
  [[nodiscard]] int lack_of_rights(const FileCall& call, const FoundFile& file) const;
  [[nodiscard]] bool is_companion(const std::string& path) const;
  os::CallAnswer change_special(const FileCall& call, const FoundFile& file);

  FileView view_;
  Strings writable_;
  NoteRefusal note_;
  std::set<std::string> created_;
};

/// The devices that a fenced trial may write to: sinks, terminals, GPUs and their links. None holds data.
std::vector<fs::path> harmless_devices();

}  // namespace crashrate
