#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>

#include "base/text.h"

namespace crashrate {

/// What a path leads to, for a trial.
struct FoundFile {
  /// Where the kernel would look, if it were left to follow the path that the trial gave.
  enum class Side : std::uint8_t { real, copy, neither };

  std::string path;  ///< The name that it has for the trial, without links.
  int error = 0;     ///< Set if not even its folder can be reached.
  mode_t type = 0;   ///< As in S_IFMT; 0 if there is no such file.
  bool is_real = false;
  bool is_copied = false;  ///< A copy hides a real file. A folder that is both has the entries of both.
  Side side = Side::real;
};

/// The files as one trial sees them: the real ones, less those that it has removed, under the copies that it
/// has written. Nothing here changes a real file.
///
/// The trial's $TMPDIR is the copy of the real one, so that it can enter folders and start programs there.
class FileView {
 public:
  /// By name: S_IFDIR, S_IFLNK, or S_IFREG for anything else.
  using Entries = std::map<std::string, mode_t>;

  /// The files of another mount namespace, with no copies. `root` leads to its root.
  explicit FileView(std::string root) : root_(std::move(root)) {}
  /// `store` is an empty folder for the copies, and `tmp` the real $TMPDIR, without links.
  FileView(const fs::path& store, std::string tmp);

  /// `path` starts at the root. `tid` is the thread that /proc/self stands for.
  FoundFile find(const std::string& path, bool follows_link, pid_t tid);

  [[nodiscard]] std::string real_place(const std::string& path) const { return root_ + path; }
  [[nodiscard]] std::string place_of_copy(const std::string& path) const;
  /// Where it can be read. With `is_listed`, a folder's entries are there too, at least by name and type.
  std::string place_to_read(const FoundFile& file, bool is_listed);

  /// Makes sure that there is a copy, or for a missing file a folder for one, and returns its place. Throws
  /// fs::filesystem_error.
  std::string make_copy(const FoundFile& file, bool with_content = true);
  /// From now on, the real file at that path is not seen.
  void hide(const std::string& path);
  [[nodiscard]] Entries entries_of(const FoundFile& folder) const;
  /// Until this, every path leads to the real file.
  [[nodiscard]] bool is_touched() const { return is_touched_; }
  /// Whether the path lies among the copies.
  [[nodiscard]] bool holds(const std::string& path) const;

 private:
  class Walk;

  [[nodiscard]] FoundFile entry(const FoundFile& folder, const std::string& name);
  std::string listing_of(const FoundFile& folder, bool is_filled);

  std::string root_;
  std::string store_;
  std::string tmp_;
  bool is_touched_ = false;
  std::set<std::string> hidden_;
  std::set<std::string> changed_folders_;  ///< Those whose entries are no longer the real ones.
  std::set<std::string> real_folders_;     ///< Remembered, since every path passes through the same few.
  Variables listed_;                       ///< The folder that each listing stands for, by its name.
};

}  // namespace crashrate
