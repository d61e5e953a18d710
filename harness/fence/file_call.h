#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "os/seccomp.h"

// The system calls that name files, described once for all that watches or redirects them.
namespace crashrate {

enum class FileAction : std::uint8_t {
  open,
  look,    ///< As stat does.
  enter,   ///< chdir and execve, which no other process can do for the caller.
  change,  ///< As chmod and truncate do.
  create,
  remove,
  rename,
  link,
};

struct CallForm;

/// One such call, read from a thread that waits in it.
struct FileCall {
  FileAction action = FileAction::open;
  Strings paths;  ///< One, or two for `rename` and `link`. They start at the root, but are not resolved.
  bool follows_link = true;  ///< If the first path ends in one.
  int open_flags = 0;
  int rename_flags = 0;
  bool makes_folder = false;
  bool removes_folder = false;
  bool is_by_descriptor = false;  ///< Its path is then the one in /proc.

  const CallForm* form = nullptr;
  pid_t tid = 0;
  os::SystemCall call;

  /// Whether it is an `open` that can make or change the file.
  [[nodiscard]] bool opens_to_write() const;
};

/// The rules that make every call with one of these actions wait.
std::vector<os::CallRule> rules_for(std::initializer_list<FileAction> actions);

/// The rules that hide the newer ways to reach files, which `FileCall` does not describe. Programs fall back
/// on the older ones.
std::vector<os::CallRule> rules_against_other_file_calls();

/// Nothing if it names no file. `paths` is empty if they cannot be read.
std::optional<FileCall> read_file_call(pid_t tid, const os::SystemCall& call);

/// Makes the call in this process, on these paths in place of its own, and passes on what it gave.
os::CallAnswer carry_out(const FileCall& call, Strings paths);

}  // namespace crashrate
