#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/fd.h"

namespace crashrate::os {

namespace fs = std::filesystem;

/// Not open if the file cannot be read.
Fd try_open(const fs::path& file);

bool starts_with_bytes(const fs::path& file, std::string_view bytes);

std::string read_file(const fs::path& file);

/// Nothing if the file cannot be read, as when its process has gone from /proc.
std::optional<std::string> try_read_file(const fs::path& file);

std::string read_or_empty(const fs::path& file);
/// As many of the bytes as can be read.
std::string read_part(const fs::path& file, std::uint64_t offset, std::size_t size);
void write_file(const fs::path& file, std::string_view bytes);

void append_file(const fs::path& file, std::string_view bytes);
/// The file appears whole or not at all, also to other machines.
void publish_file(const fs::path& file, std::string_view bytes);
/// Replaces a file whole, through a link, and keeps its mode. A pipe or a device is written to, and so is a
/// file whose folder takes no new one.
void replace_file(const fs::path& file, std::string_view bytes);

/// Makes a folder that only its owner can enter, unless it is there. Returns whether it made it.
bool make_private_folder(const fs::path& folder);

/// Whether `write_file` can be expected to work. It changes nothing.
bool can_write(const fs::path& file);

/// These are false, and do not throw, for a path that cannot be reached.
bool is_file(const fs::path& path);
bool is_folder(const fs::path& path);
bool is_executable(const fs::path& path);

/// Whether the path is the folder or lies under it, by their names alone.
bool is_within(const fs::path& path, const fs::path& folder);

/// False also if either is missing.
bool is_same_file(const fs::path& a, const fs::path& b);

/// The top of the git repository that the path lies in; empty if there is none.
fs::path repository_holding(const fs::path& path);

/// Whether it is a venv or a conda prefix.
bool is_prefix(const fs::path& folder);

/// The paths under `folder` that match a shell pattern, sorted. The folder's own name is not a pattern.
std::vector<fs::path> glob(const fs::path& folder, const std::string& pattern);

/// The pattern for `glob`, in which "**/" then stands for up to five folders, and a folder for all that it
/// holds.
std::string with_any_depth(std::string pattern);

/// Removes as much as it can, including folders that were made read-only. It follows no link.
void remove_tree(const fs::path& root) noexcept;

void remove_if_empty(const fs::path& folder) noexcept;

/// A text that changes when the file is replaced or written to. It reads none of the file.
std::string identity_of(const fs::path& file);

/// A text that changes with any file under `root`, outside its hidden folders and Python's caches.
std::string identity_of_tree(const fs::path& root);

/// Since 1970.
Seconds modified(const fs::path& file);

/// -1 if it cannot be reached.
std::int64_t size_of_file(const fs::path& file);

/// The bytes in all the files under a folder.
std::int64_t size_of_tree(const fs::path& root);

/// Held against other processes for as long as it exists, or until this process dies.
class FileLock {
 public:
  enum class Mode : bool { shared, exclusive };

  /// Opens the file, and takes nothing yet. Each of its bytes is a lock of its own.
  explicit FileLock(const fs::path& file, std::int64_t byte = 0);

  [[nodiscard]] bool try_take(Mode mode);

  /// Calls `waiting` once if it has to wait. An interrupt ends the wait.
  void take(Mode mode, const std::function<void()>& waiting = [] {});

 private:
  Fd file_;
  std::int64_t byte_;
};

bool is_on_network_file_system(const fs::path& path);
/// `type` is as statfs gives it.
bool is_network_file_system(std::uint32_t type);

}  // namespace crashrate::os
