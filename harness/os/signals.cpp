#include "os/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace crashrate::os {
namespace {

volatile std::sig_atomic_t caught_interrupt = 0;
volatile std::sig_atomic_t caught_suspend = 0;

constexpr std::array changed_signals{SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD};
std::array<struct sigaction, changed_signals.size()> first_actions;
sigset_t first_mask;

void note_interrupt(int signal) {
  if (caught_interrupt == 0) caught_interrupt = signal;
}

void note_suspend(int /*signal*/) {
  caught_suspend = 1;
}

/// Returns the previous handler.
sighandler_t set_handler(int signal, sighandler_t handler) {
  return std::signal(signal, handler);
}

}  // namespace

void catch_interrupts() {
  for (std::size_t index = 0; index < changed_signals.size(); ++index)
    sigaction(changed_signals.at(index), nullptr, &first_actions.at(index));
  set_handler(SIGINT, note_interrupt);
  set_handler(SIGTERM, note_interrupt);
  if (set_handler(SIGHUP, note_interrupt) == SIG_IGN) set_handler(SIGHUP, SIG_IGN);
  set_handler(SIGPIPE, SIG_IGN);
  // An inherited, ignored SIGCHLD would make the kernel discard exit statuses.
  set_handler(SIGCHLD, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, &first_mask);
}

void block_all_signals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  if (caught_interrupt != 0) kill(getpid(), caught_interrupt);
  caught_interrupt = 0;
}

void restore_first_signals() {
  for (std::size_t index = 0; index < changed_signals.size(); ++index)
    sigaction(changed_signals.at(index), &first_actions.at(index), nullptr);
  sigprocmask(SIG_SETMASK, &first_mask, nullptr);
}

int pending_interrupt() {
  return caught_interrupt;
}

void throw_if_interrupted() {
  if (caught_interrupt != 0) throw Interrupted(caught_interrupt);
}

SuspendCatcher::SuspendCatcher() {
  set_handler(SIGTSTP, note_suspend);
}

SuspendCatcher::~SuspendCatcher() {
  set_handler(SIGTSTP, SIG_DFL);
}

bool SuspendCatcher::requested() {
  return caught_suspend != 0;
}

void SuspendCatcher::suspend() {
  caught_suspend = 0;
  set_handler(SIGTSTP, SIG_DFL);
  kill(getpid(), SIGTSTP);
  set_handler(SIGTSTP, note_suspend);
}

SignalQueue::SignalQueue(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  for (const int signal : signals) set_handler(signal, SIG_DFL);
  fd_ = Fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals");
}

std::vector<SignalInfo> SignalQueue::take() const {
  std::array<signalfd_siginfo, 8> raw{};
  const ssize_t size = read(fd_.get(), raw.data(), sizeof raw);
  std::vector<SignalInfo> taken;
  for (const auto& info : std::span(raw).first(size < 0 ? 0 : size / sizeof raw[0])) {
    const bool trapped = info.ssi_signo == SIGCHLD && info.ssi_code == CLD_TRAPPED;
    taken.push_back(
        {static_cast<int>(info.ssi_signo), static_cast<pid_t>(info.ssi_pid), trapped ? info.ssi_status : 0});
  }
  return taken;
}

}  // namespace crashrate::os
