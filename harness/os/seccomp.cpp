#include "os/seccomp.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <future>
#include <memory>

#include "os/files.h"

namespace crashrate::os {
namespace {

/// A filter belongs to a thread, so this runs in one of its own.
bool try_listener() {
  sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog program{1, &allow};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const long made = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
  if (made <= 0) return false;
  const Fd listener(static_cast<int>(made), "");
  // A kernel that does not know the flag refuses that before it looks for the call.
  seccomp_notif_resp reply{.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  return ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &reply) != 0 && errno == ENOENT;
}

}  // namespace

int call_number(const char* name) {
  return seccomp_syscall_resolve_name(name);
}

bool can_intercept_calls() {
  static const bool can = std::async(std::launch::async, try_listener).get();
  return can;
}

std::string compile_filter(std::span<const CallRule> rules, bool is_strict) {
  const auto check = [](int result) {
    errno = -result;
    if (result < 0) throw_errno("make a seccomp filter");
  };
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  check(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH,
                         is_strict ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_ALLOW));
  // At each start the kernel runs the filter for every call's number, which a tree makes far quicker than a
  // list. libseccomp built wrong trees before 2.5.4, so no fence rests on one.
  constexpr std::uint32_t as_tree = 2;
  if (!is_strict) check(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_OPTIMIZE, as_tree));
  for (const CallRule& rule : rules) {
    const scmp_arg_cmp test = rule.when == CallRule::When::is_not_null
                                  ? scmp_arg_cmp{rule.argument, SCMP_CMP_NE, 0, 0}
                                  : scmp_arg_cmp{rule.argument, SCMP_CMP_MASKED_EQ, rule.bits, 0};
    if (rule.number >= 0)
      check(seccomp_rule_add_array(filter.get(), rule.is_hidden ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_NOTIFY,
                                   rule.number, rule.when == CallRule::When::always ? 0 : 1, &test));
  }
  const Fd program(memfd_create("filter", MFD_CLOEXEC), "make a seccomp filter");
  check(seccomp_export_bpf(filter.get(), program.get()));
  return read_file(program.path());
}

CallListener::CallListener(Fd listener) : fd_(std::move(listener)) {
  // Linux 6.6 can hand the processor straight to the listener and back. Older headers lack the names.
  constexpr unsigned long set_flags = SECCOMP_IOW(4, std::uint64_t);
  constexpr unsigned long wake_up_in_place = 1;
  if (fd_.is_open()) ioctl(fd_.get(), set_flags, wake_up_in_place);
}

std::optional<WaitingCall> CallListener::receive() {
  pollfd state{fd_.get(), POLLIN, 0};
  poll(&state, 1, 0);
  if ((state.revents & POLLHUP) != 0) fd_.close();
  seccomp_notif notice{};
  if ((state.revents & POLLIN) == 0 || ioctl(fd_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) != 0)
    return std::nullopt;
  WaitingCall waiting{notice.id, static_cast<pid_t>(notice.pid), {notice.data.nr}};
  std::ranges::copy(notice.data.args, waiting.call.arguments.begin());
  return waiting;
}

void CallListener::answer(const WaitingCall& waiting, const CallAnswer& answer) const {
  std::optional<long> result = answer.result;
  if (answer.file.is_open()) {
    seccomp_notif_addfd copy{.id = waiting.id,
                             .srcfd = static_cast<std::uint32_t>(answer.file.get()),
                             .newfd_flags = answer.closes_on_exec ? O_CLOEXEC : 0U};
    result = or_errno(ioctl(fd_.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &copy));
  }
  seccomp_notif_resp reply{.id = waiting.id};
  if (!result) {
    reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  } else if (*result < 0) {
    reply.error = static_cast<int>(*result);
  } else {
    reply.val = *result;
  }
  ioctl(fd_.get(), SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

}  // namespace crashrate::os
