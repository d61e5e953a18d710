#include "os/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "os/deadline.h"
#include "os/ptrace.h"

namespace crashrate::os {
namespace {

struct StartFailure {
  bool entering_directory;
  int error;
};

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Runs between fork and exec, so it makes only async-signal-safe calls.
void isolate(const Spawn& spawn, const Fd& no_input) {
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);

  // Ignored signals and the blocked mask survive exec.
  struct sigaction standard{};
  standard.sa_handler = SIG_DFL;
  for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, &standard, nullptr);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = std::min<rlim_t>(spawn.core_limit, core.rlim_max);
  setrlimit(RLIMIT_CORE, &core);

  dup2(no_input.get(), STDIN_FILENO);
  dup2(spawn.standard_output->get(), STDOUT_FILENO);
  dup2(spawn.standard_error->get(), STDERR_FILENO);
}

/// The tracer closes its end of the gate once it has seized this process.
void wait_to_be_seized(Pipe& gate) {
  // Under Yama, this lets the tracer's own children, such as py-spy, read this process.
  prctl(PR_SET_PTRACER, getppid());
  gate.write.close();
  pollfd closed{gate.read.get(), POLLIN, 0};
  TEMP_FAILURE_RETRY(poll(&closed, 1, -1));
}

Stop stop_from_status(int status) {
  const int signal = WSTOPSIG(status);
  switch (status >> 16) {
    case 0:
      return {Stop::Kind::signal, signal};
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

Child::Child(const Spawn& spawn) : program_(spawn.command.at(0)) {
  const bool is_path = program_.find('/') != std::string::npos;
  const std::string file = is_path ? program_ : find_program(program_, spawn.variables).value_or("").string();
  found_ = !file.empty();

  std::vector<std::string> words = spawn.command;
  std::vector<std::string> entries;
  entries.reserve(spawn.variables.size());
  for (const auto& [name, value] : spawn.variables)
    entries.push_back(std::string(name).append("=").append(value));
  const auto argv = pointers_to(words);
  const auto envp = pointers_to(entries);
  const Fd no_input(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  Pipe failure = make_pipe();
  Pipe gate = spawn.trace ? make_pipe() : Pipe{};

  pid_ = fork();
  if (pid_ < 0) throw_errno("start a process");
  if (pid_ == 0) {
    isolate(spawn, no_input);
    if (spawn.trace) wait_to_be_seized(gate);
    const bool entered = spawn.directory.empty() || chdir(spawn.directory.c_str()) == 0;
    if (entered) execve(file.c_str(), argv.data(), envp.data());
    const StartFailure report{!entered, errno};
    [[maybe_unused]] const auto written = write(failure.write.get(), &report, sizeof report);
    _exit(127);
  }
  failure_ = std::move(failure.read);
  traced_ = spawn.trace && ptrace::seize(pid_);
}

std::optional<std::string> Child::start_failure() {
  const std::string_view bytes = read_available(failure_);
  StartFailure report{};
  if (bytes.size() != sizeof report) return std::nullopt;
  std::memcpy(&report, bytes.data(), sizeof report);

  std::string cause = std::strerror(report.error);
  if (report.entering_directory) {
    cause = "its working folder cannot be entered: " + cause;
  } else if (!found_) {
    cause = "it is not on the PATH; check its name, or give its path";
  } else if (report.error == ENOENT) {
    cause += "; check its path, and for a script its #! line and line endings";
  } else if (report.error == EACCES || report.error == ENOEXEC) {
    cause += "; for a script, put its interpreter first, or give it a #! line and chmod +x";
  }
  return "cannot run " + program_ + ": " + cause;
}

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
