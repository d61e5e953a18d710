#include "fence/file_call.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <array>
#include <deque>

#include "os/files.h"
#include "os/proc.h"
#include "os/ptrace.h"

namespace crashrate {

struct CallForm {
  const char* name;
  FileAction action;
  /// A letter for each argument:
  ///   p  a path           d  the folder that the next path starts from    f  a descriptor in place of a path
  ///   o  open's flags     a  AT_ flags        r  rename's flags           n  any other number
  ///   s  a text           i, I  bytes that the call reads                 u, U  bytes that it fills
  /// A capital's size is the next argument, and a small letter's is `size`.
  std::string_view arguments;
  bool follows_link = true;
  std::size_t size = 0;
};

namespace {

constexpr auto look = FileAction::look;
constexpr auto enter = FileAction::enter;
constexpr auto change = FileAction::change;
constexpr auto create = FileAction::create;
constexpr std::size_t two_times = 2 * sizeof(timespec);

// clang-format off
constexpr auto call_forms = std::to_array<CallForm>({
    {"open", FileAction::open, "pon"}, {"openat", FileAction::open, "dpon"}, {"creat", FileAction::open, "pn"},
    {"stat", look, "pu", true, sizeof(struct stat)}, {"lstat", look, "pu", false, sizeof(struct stat)},
    {"newfstatat", look, "dpua", true, sizeof(struct stat)}, {"statx", look, "dpanu", true, sizeof(struct statx)},
    {"statfs", look, "pu", true, sizeof(struct statfs)},
    {"access", look, "pn"}, {"faccessat", look, "dpn"}, {"faccessat2", look, "dpna"},
    {"readlink", look, "pUn", false}, {"readlinkat", look, "dpUn", false},
    {"getxattr", look, "psUn"}, {"lgetxattr", look, "psUn", false},
    {"listxattr", look, "pUn"}, {"llistxattr", look, "pUn", false},
    {"chdir", enter, "p"}, {"execve", enter, "p"},
    {"truncate", change, "pn"},
    {"chmod", change, "pn"}, {"fchmod", change, "fn"}, {"fchmodat", change, "dpn"},
    {"chown", change, "pnn"}, {"lchown", change, "pnn", false}, {"fchown", change, "fnn"}, {"fchownat", change, "dpnna"},
    {"utime", change, "pi", true, 2 * sizeof(time_t)}, {"utimes", change, "pi", true, two_times},
    {"futimesat", change, "dpi", true, two_times}, {"utimensat", change, "dpia", true, two_times},
    {"setxattr", change, "psInn"}, {"lsetxattr", change, "psInn", false}, {"fsetxattr", change, "fsInn"},
    {"removexattr", change, "ps"}, {"lremovexattr", change, "ps", false}, {"fremovexattr", change, "fs"},
    {"mkdir", create, "pn", false}, {"mkdirat", create, "dpn", false},
    {"mknod", create, "pnn", false}, {"mknodat", create, "dpnn", false},
    {"symlink", create, "sp", false}, {"symlinkat", create, "sdp", false},
    {"unlink", FileAction::remove, "p", false}, {"unlinkat", FileAction::remove, "dpa", false},
    {"rmdir", FileAction::remove, "p", false},
    {"rename", FileAction::rename, "pp", false}, {"renameat", FileAction::rename, "dpdp", false},
    {"renameat2", FileAction::rename, "dpdpr", false},
    {"link", FileAction::link, "pp", false}, {"linkat", FileAction::link, "dpdpa", false},
});
// clang-format on

const CallForm* form_of(int number) {
  static const auto by_number = [] {
    std::map<int, const CallForm*> all;
    for (const CallForm& form : call_forms) all[os::call_number(form.name)] = &form;
    return all;
  }();
  const auto found = by_number.find(number);
  return found == by_number.end() ? nullptr : found->second;
}

std::string path_of_descriptor(pid_t tid, int descriptor) {
  return descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", tid)
                                : fmt::format("/proc/{}/fd/{}", tid, descriptor);
}

/// The argument with that letter; 0 if it has none.
int flags_in(const FileCall& file, char letter) {
  const auto at = file.form->arguments.find(letter);
  return at == std::string_view::npos ? 0 : static_cast<int>(file.call.arguments.at(at));
}

/// Empty if it cannot be read, or starts from something that is no folder.
std::string path_at(FileCall& file, std::size_t index) {
  const std::string_view letters = file.form->arguments;
  const auto number = [&](std::size_t at) { return static_cast<int>(file.call.arguments.at(at)); };
  const int folder = index > 0 && letters[index - 1] == 'd' ? number(index - 1) : AT_FDCWD;
  const std::uint64_t address = file.call.arguments.at(index);
  const bool is_descriptor = letters[index] == 'f';
  const auto path = is_descriptor || address == 0 ? "" : os::ptrace::read_path(file.tid, address);
  if (!path) return "";
  if (path->empty()) {
    const bool means_folder = address == 0 ? folder != AT_FDCWD : (flags_in(file, 'a') & AT_EMPTY_PATH) != 0;
    if (!is_descriptor && !means_folder) return "";
    file.is_by_descriptor = file.follows_link = true;
    return path_of_descriptor(file.tid, is_descriptor ? number(index) : folder);
  }
  if (path->starts_with('/')) return *path;
  const std::string start = os::proc::open_file(file.tid, folder);
  return start.starts_with('/') ? start + "/" + *path : "";
}

/// A call's arguments, with all that they point to brought into this process.
class LocalArguments {
 public:
  LocalArguments(const FileCall& file, Strings paths) : file_(file), values_(file.call.arguments) {
    if (file.is_by_descriptor) descriptor_ = os::try_open(paths.front());
    for (std::size_t index = 0, next_path = 0; const char letter : file.form->arguments) {
      std::uint64_t& value = values_.at(index);
      if (letter == 'f' || (letter == 'd' && index == 0 && file.is_by_descriptor)) {
        value = descriptor_.get();
      } else if (letter == 'p' && value != 0) {
        value = keep(file.is_by_descriptor && next_path == 0 ? "" : paths.at(next_path));
        ++next_path;
      } else if (letter == 's') {
        value = keep(os::ptrace::read_path(file.tid, value).value_or(""));
      } else if (contains("iIuU", {&letter, 1}) && value != 0) {
        value = bring_bytes(index, letter);
      }
      ++index;
    }
  }

  [[nodiscard]] long make_call() const {
    const auto& [a, b, c, d, e, f] = values_;
    const long result = os::or_errno(syscall(file_.call.number, a, b, c, d, e, f));
    if (result < 0 || filled_ == nullptr) return result;
    const std::size_t size = file_.form->size == 0 ? result : file_.form->size;
    return os::ptrace::write_bytes(file_.tid, filled_address_, filled_->substr(0, size)) ? result : -EFAULT;
  }

  /// Opening a named pipe waits for its other end, which would then wait for this process. And the kernel
  /// does not pass on a descriptor that was opened with O_PATH.
  void open_for_another() {
    if (const auto at = file_.form->arguments.find('o'); at != std::string_view::npos)
      values_.at(at) = (values_.at(at) & ~O_PATH) | O_NONBLOCK | O_CLOEXEC;
  }

 private:
  std::uint64_t keep(std::string bytes) {
    return reinterpret_cast<std::uintptr_t>(kept_.emplace_back(std::move(bytes)).data());
  }

  std::uint64_t bring_bytes(std::size_t index, char letter) {
    // The kernel's limit for an extended attribute, which is the largest of them.
    constexpr std::uint64_t largest = 65536;
    std::size_t size = file_.form->size;
    if (std::isupper(letter) != 0) size = values_.at(index + 1) = std::min(values_.at(index + 1), largest);
    const bool is_filled = std::tolower(letter) == 'u';
    const std::uint64_t address = values_.at(index);
    std::string bytes = is_filled ? "" : os::ptrace::read_bytes(file_.tid, address, size);
    bytes.resize(size);
    const std::uint64_t local = keep(std::move(bytes));
    if (is_filled) std::tie(filled_, filled_address_) = std::pair(&kept_.back(), address);
    return local;
  }

  const FileCall& file_;
  std::array<std::uint64_t, 6> values_;
  os::Fd descriptor_;
  std::deque<std::string> kept_;
  const std::string* filled_ = nullptr;
  std::uint64_t filled_address_ = 0;
};

}  // namespace

bool FileCall::opens_to_write() const {
  return action == FileAction::open && (open_flags & O_PATH) == 0 &&
         ((open_flags & O_ACCMODE) != O_RDONLY || (open_flags & (O_CREAT | O_TRUNC)) != 0);
}

std::vector<os::CallRule> rules_for(std::initializer_list<FileAction> actions) {
  std::vector<os::CallRule> rules;
  for (const CallForm& form : call_forms) {
    if (!contains(actions, form.action)) continue;
    os::CallRule& rule = rules.emplace_back(os::CallRule{os::call_number(form.name)});
    // That is how glibc's fstat asks, and a descriptor already leads to the right file.
    if (const auto at = form.arguments.find('a'); form.action == look && at != std::string_view::npos)
      rule = {rule.number, os::CallRule::When::bits_are_clear, static_cast<unsigned>(at), AT_EMPTY_PATH};
  }
  return rules;
}

std::vector<os::CallRule> rules_against_other_file_calls() {
  // io_uring_setup, openat2, fchmodat2, setxattrat, removexattrat and file_setattr. Calls this new have the
  // same number on every processor, and libseccomp may not know their names.
  std::vector<os::CallRule> rules;
  for (const int number : {425, 437, 452, 463, 466, 469})
    rules.push_back({.number = number, .is_hidden = true});
  return rules;
}

std::optional<FileCall> read_file_call(pid_t tid, const os::SystemCall& call) {
  const CallForm* form = form_of(call.number);
  if (form == nullptr) return std::nullopt;
  FileCall file{.action = form->action, .form = form, .tid = tid, .call = call};
  const std::string_view name = form->name;
  const int at_flags = flags_in(file, 'a');
  file.open_flags = name == "creat" ? O_WRONLY | O_CREAT | O_TRUNC : flags_in(file, 'o');
  file.rename_flags = flags_in(file, 'r');
  file.makes_folder = name == "mkdir" || name == "mkdirat";
  file.removes_folder = name == "rmdir" || (name == "unlinkat" && (at_flags & AT_REMOVEDIR) != 0);
  const bool wants_link_itself = (at_flags & AT_SYMLINK_NOFOLLOW) != 0 ||
                                 (file.open_flags & O_NOFOLLOW) != 0 ||
                                 (~file.open_flags & (O_CREAT | O_EXCL)) == 0;
  file.follows_link = form->follows_link ? !wants_link_itself : (at_flags & AT_SYMLINK_FOLLOW) != 0;
  for (std::size_t index = 0; index < form->arguments.size(); ++index) {
    if (form->arguments[index] == 'p' || form->arguments[index] == 'f')
      file.paths.push_back(path_at(file, index));
  }
  if (contains(file.paths, "")) file.paths.clear();
  return file;
}

os::CallAnswer carry_out(const FileCall& call, Strings paths) {
  LocalArguments arguments(call, std::move(paths));
  if (call.action != FileAction::open) return {arguments.make_call()};

  arguments.open_for_another();
  const long result = arguments.make_call();
  if (result < 0) return {result};
  os::Fd opened(static_cast<int>(result), "");
  fcntl(opened.get(), F_SETFL, call.open_flags);
  return {.file = std::move(opened), .closes_on_exec = (call.open_flags & O_CLOEXEC) != 0};
}

}  // namespace crashrate
