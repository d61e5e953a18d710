#include "os/command.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "os/child.h"
#include "os/deadline.h"
#include "os/signals.h"

namespace crashrate::os {
namespace {

/// It leaves the child unreaped, so that its id still names its process group and no other.
bool has_ended(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

std::string describe_failure(const Exit& exit) {
  if (!exit.code) return strsignal(exit.signal);
  return *exit.code == 0 ? "" : "exit code " + std::to_string(*exit.code);
}

}  // namespace

CommandResult run_command(const Command& command) {
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  // If the harness is killed, this pipe loses its writer, and the kernel then signals the tool's group.
  const Pipe lifeline = make_pipe();
  fcntl(lifeline.read.get(), F_SETFD, 0);
  Child child({command.words, command.variables, command.directory, &out.write, &err.write});
  fcntl(lifeline.read.get(), F_SETOWN, -child.pid());
  fcntl(lifeline.read.get(), F_SETSIG, SIGKILL);
  fcntl(lifeline.read.get(), F_SETFL, O_ASYNC);
  out.write.close();
  err.write.close();

  CommandResult result;
  const auto collect = [&] {
    const auto before = result.out.size() + result.err.size();
    result.out += read_available(out.read);
    result.err += read_available(err.read);
    return result.out.size() + result.err.size() > before;
  };
  const Deadline deadline(command.timeout);
  while (!has_ended(child.pid()) && !deadline.passed() &&
         (pending_interrupt() == 0 || !command.interruptible)) {
    const bool about_to_end = !out.read.is_open() && !err.read.is_open();
    wait_readable(std::array<const Fd*, 2>{&out.read, &err.read}, Seconds(about_to_end ? 0.001 : 0.05));
    collect();
  }
  const bool ended = has_ended(child.pid());
  kill(-child.pid(), SIGKILL);
  kill(child.pid(), SIGKILL);
  const auto exit = wait_for_exit(child.pid(), Seconds(5));
  if (command.interruptible) throw_if_interrupted();
  for (const Deadline draining(Seconds(1)); collect() && !draining.passed();) {
  }

  if (ended && exit) {
    result.failure = child.start_failure().value_or(describe_failure(*exit));
  } else {
    result.failure =
        "no answer in " + std::to_string(static_cast<long>(command.timeout.count())) + " seconds";
  }
  return result;
}

}  // namespace crashrate::os
