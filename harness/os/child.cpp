// A fork copies page tables that exec at once throws away, which is a quarter of the cost of an empty trial.
// So the child shares this process's memory until its exec. posix_spawn does too, but it suspends the parent,
// which then could not seize the child first.

#include "os/child.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "os/process.h"
#include "os/processor.h"
#include "os/ptrace.h"

namespace crashrate::os {

/// Plain values, since the child may call no function that could touch errno or a sanitizer's state: both are
/// the parent's, and the parent is running.
struct Handover {
  const char* file = nullptr;
  const char* directory = nullptr;
  char** argv = nullptr;
  char** envp = nullptr;
  int input = 0;
  int output = 0;
  int errors = 0;
  rlimit core{};
  std::uint64_t ignored_signals = 0;
  pid_t parent = 0;
  bool is_confined = false;
  const int* namespaces = nullptr;  ///< Ended by -1.
  int landlock = -1;
  sock_fprog filter{};
  volatile int listener = -1;
  volatile int has_own_files = 0;  ///< Until then, a child with a filter shares the parent's descriptors.
  volatile int may_run = 0;
  volatile pid_t sharing = 1;  ///< The kernel clears it when the child leaves this memory.
  volatile bool is_shut_in = false;
  volatile bool entered = false;
  volatile int error = 0;
};

namespace {

constexpr timespec one_second{.tv_sec = 1};

/// These return 0, or an error as a negative number.
__attribute__((no_sanitize("address", "undefined"))) long confine(const Handover& given) {
  for (const int* one = given.namespaces; *one >= 0; ++one) {
    if (const long error = raw_call(SYS_setns, *one)) return error;
  }
  constexpr std::uint32_t kept = CAP_TO_MASK(CAP_CHOWN) | CAP_TO_MASK(CAP_DAC_OVERRIDE) |
                                 CAP_TO_MASK(CAP_FOWNER) | CAP_TO_MASK(CAP_FSETID) | CAP_TO_MASK(CAP_SETGID) |
                                 CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_NET_BIND_SERVICE) |
                                 CAP_TO_MASK(CAP_IPC_LOCK) | CAP_TO_MASK(CAP_SYS_NICE) |
                                 CAP_TO_MASK(CAP_SYS_RESOURCE);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct rights[2];  // NOLINT(*-avoid-c-arrays): std::array's members would be calls.
  if (const long error = raw_call(SYS_capget, &header, rights)) return error;
  rights[0] = {rights[0].effective & kept, rights[0].permitted & kept, 0};
  rights[1] = {0, 0, 0};
  if (const long error = raw_call(SYS_capset, &header, rights)) return error;
  constexpr long landlock_restrict_self = 446;
  return given.landlock < 0 ? 0 : raw_call(landlock_restrict_self, given.landlock);
}

__attribute__((no_sanitize("address", "undefined"))) long add_filter(Handover& given) {
  // Without this, older kernels would slow the program down with defences against speculation.
  constexpr long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  // From Linux 5.19, a signal does not interrupt a call that is being answered.
  constexpr long wait_killable = 1 << 5;
  long made = raw_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | wait_killable, &given.filter);
  if (made == -EINVAL) made = raw_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &given.filter);
  if (made < 0) return made;
  given.listener = static_cast<int>(made);
  return 0;
}

__attribute__((no_sanitize("address", "undefined"))) long shut_in(Handover& given) {
  const bool has_filter = given.filter.len != 0;
  if (!has_filter && !given.is_confined) return 0;
  long error = raw_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
  if (error == 0 && given.is_confined) error = confine(given);
  if (error == 0 && has_filter) error = add_filter(given);
  // Container runtimes forbid unshare, but closing no descriptor with CLOSE_RANGE_UNSHARE does the same.
  constexpr long close_range = 436;
  if (error == 0 && has_filter && raw_call(close_range, ~0U, ~0U, 1 << 1) != 0)
    error = raw_call(SYS_unshare, CLONE_FILES);
  return error;
}

__attribute__((no_sanitize("address", "undefined"))) int become_program(void* argument) {
  Handover& given = *static_cast<Handover*>(argument);
  given.error = static_cast<int>(-shut_in(given));
  given.has_own_files = 1;
  if (given.filter.len != 0) raw_call(SYS_futex, &given.has_own_files, FUTEX_WAKE, 1);
  if (given.error != 0) return 127;
  given.is_shut_in = true;
  raw_call(SYS_setsid);
  raw_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  raw_call(SYS_setrlimit, RLIMIT_CORE, &given.core);
  raw_call(SYS_dup3, given.input, STDIN_FILENO);
  raw_call(SYS_dup3, given.output, STDOUT_FILENO);
  raw_call(SYS_dup3, given.errors, STDERR_FILENO);

  // Ignored signals and the blocked mask survive exec. The kernel reads zeros as the default and as none.
  static constexpr struct sigaction zeros{};
  for (int signal = 1; signal < NSIG; ++signal) {
    if (((given.ignored_signals >> (signal - 1)) & 1U) != 0)
      raw_call(SYS_rt_sigaction, signal, &zeros, 0, sizeof given.ignored_signals);
  }
  while (given.may_run == 0 && raw_call(SYS_getppid) == given.parent)
    raw_call(SYS_futex, &given.may_run, FUTEX_WAIT, 0, &one_second);
  if (raw_call(SYS_getppid) != given.parent) return 127;
  raw_call(SYS_rt_sigprocmask, SIG_SETMASK, &zeros, 0, sizeof given.ignored_signals);

  long result = given.directory == nullptr ? 0 : raw_call(SYS_chdir, given.directory);
  given.entered = result == 0;
  if (result == 0) result = raw_call(SYS_execve, given.file, given.argv, given.envp);
  given.error = static_cast<int>(-result);
  return 127;
}

std::uint64_t ignored_signals() {
  std::uint64_t ignored = 0;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
      ignored |= std::uint64_t{1} << (signal - 1);
  }
  return ignored;
}

}  // namespace

struct Child::Start {
  std::string file;
  std::string directory;
  std::vector<std::string> words;
  std::vector<std::string> entries;
  std::vector<char*> argv;
  std::vector<char*> envp;
  std::vector<int> namespaces;
  std::vector<sock_filter> filter;
  Handover handover;
  alignas(16) std::array<char, 8192> stack;
};

/// Memory that a stuck child may still use is never freed.
void Child::Release::operator()(Start* start) const {
  if (start->handover.sharing != 0) raw_call(SYS_futex, &start->handover.sharing, FUTEX_WAIT, 1, &one_second);
  if (start->handover.sharing == 0) delete start;
}

Child::Child(const Spawn& spawn) : program_(spawn.command.at(0)) {
  // The harness settles which signals it ignores before it starts anything.
  static const std::uint64_t ignored = ignored_signals();
  auto start = std::make_unique<Start>();
  const bool is_path = program_.find('/') != std::string::npos;
  start->file = is_path ? program_ : find_program(program_, spawn.variables).value_or("").string();
  start->directory = spawn.directory;
  start->words = spawn.command;
  start->entries.reserve(spawn.variables.size());
  for (const auto& [name, value] : spawn.variables)
    start->entries.emplace_back(name).append("=").append(value);
  start->argv = pointers_to(start->words);
  start->envp = pointers_to(start->entries);

  const Fd input(open(spawn.input.c_str(), O_RDONLY | O_CLOEXEC), "read " + spawn.input.string());
  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  // Where cores are piped to a collector, the kernel ignores every limit but 1. That is too small for a file.
  core.rlim_cur = std::min<rlim_t>(std::max<rlim_t>(1, spawn.core_limit), core.rlim_max);
  Handover& handover = start->handover;
  handover = {start->file.c_str(),
              spawn.directory.empty() ? nullptr : start->directory.c_str(),
              start->argv.data(),
              start->envp.data(),
              input.get(),
              spawn.standard_output->get(),
              spawn.standard_error->get(),
              core,
              ignored,
              getpid()};

  if (spawn.confinement != nullptr) {
    for (const Fd& one : spawn.confinement->namespaces) start->namespaces.push_back(one.get());
    start->namespaces.push_back(-1);
    handover.is_confined = true;
    handover.namespaces = start->namespaces.data();
    handover.landlock = spawn.confinement->landlock.get();
  }
  const bool has_filter = !spawn.call_filter.empty();
  if (has_filter) {
    start->filter.resize(spawn.call_filter.size() / sizeof(sock_filter));
    std::memcpy(start->filter.data(), spawn.call_filter.data(), spawn.call_filter.size());
    handover.filter = {static_cast<unsigned short>(start->filter.size()), start->filter.data()};
  }

  // The filter's listener is made in the child, and sharing descriptors is the quickest way to pass it on.
  const int flags = CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD | (has_filter ? CLONE_FILES : 0);
  pid_ = clone(become_program, start->stack.data() + start->stack.size(), flags, &handover, nullptr, nullptr,
               &handover.sharing);
  if (pid_ < 0) throw_errno("start a process");
  start_.reset(start.release());
  while (has_filter && handover.has_own_files == 0 && handover.sharing != 0)
    raw_call(SYS_futex, &handover.has_own_files, FUTEX_WAIT, 0, &one_second);
  if (handover.listener >= 0) listener_ = Fd(handover.listener, "");
  traced_ = spawn.trace && ptrace::seize(pid_);
  handover.may_run = 1;
  raw_call(SYS_futex, &handover.may_run, FUTEX_WAKE, 1);
}

std::optional<std::string> Child::start_failure() const {
  const int error = start_->handover.error;
  if (error == 0) return std::nullopt;
  std::string cause = std::strerror(error);
  if (!start_->handover.is_shut_in) {
    cause = "the kernel refused to confine it: " + cause;
  } else if (!start_->handover.entered) {
    cause = "its working folder cannot be entered: " + cause;
  } else if (start_->file.empty()) {
    cause = "it is not on the PATH; check its name, or give its path";
  } else if (error == ENOENT) {
    cause += "; check its path, and for a script its #! line and line endings";
  } else if (error == EACCES || error == ENOEXEC) {
    cause += "; for a script, put its interpreter first, or give it a #! line and chmod +x";
  }
  return "cannot run " + program_ + ": " + cause;
}

}  // namespace crashrate::os
