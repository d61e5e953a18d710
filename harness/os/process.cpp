#include "os/process.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>

#include "os/deadline.h"

namespace crashrate::os {
namespace {

Stop stop_from_status(int status) {
  const int signal = WSTOPSIG(status);
  switch (status >> 16) {
    case 0:
      return {signal == (SIGTRAP | 0x80) ? Stop::Kind::system_call : Stop::Kind::signal, signal};
    case PTRACE_EVENT_CLONE:
      return {Stop::Kind::new_thread};
    case PTRACE_EVENT_EXEC:
      return {Stop::Kind::exec};
    case PTRACE_EVENT_EXIT:
      return {Stop::Kind::exiting};
    case PTRACE_EVENT_STOP:
      return {signal == SIGTRAP ? Stop::Kind::other : Stop::Kind::job_control};
    default:
      return {};
  }
}

}  // namespace

Exit exit_from_status(int status) {
  return WIFEXITED(status) ? Exit{.code = WEXITSTATUS(status)} : Exit{.signal = WTERMSIG(status)};
}

std::optional<ChildEvent> poll_child(pid_t pid) {
  int status = 0;
  const pid_t changed = waitpid(pid, &status, WNOHANG | __WALL);
  if (changed <= 0) return std::nullopt;
  if (WIFSTOPPED(status)) return ChildEvent{.pid = changed, .stop = stop_from_status(status)};
  return ChildEvent{changed, exit_from_status(status)};
}

std::optional<Exit> wait_for_exit(pid_t pid, Seconds timeout) {
  const Deadline deadline(timeout);
  for (Seconds pause(50e-6);; pause = std::min(pause * 2, Seconds(0.02))) {
    if (const auto event = poll_child(pid)) return event->exit;
    if (deadline.passed()) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

pid_t fork_process(const std::function<int()>& body) {
  const pid_t pid = fork();
  if (pid < 0) throw_errno("start a process");
  if (pid > 0) return pid;
  setpgid(0, 0);
  try {
    _exit(body());
  } catch (...) {
    _exit(1);
  }
}

}  // namespace crashrate::os
