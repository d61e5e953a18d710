#pragma once

#include <sys/types.h>

#include <exception>
#include <initializer_list>
#include <vector>

#include "os/fd.h"

namespace crashrate::os {

/// The user asked the harness to stop.
class Interrupted : public std::exception {
 public:
  explicit Interrupted(int signal) : signal_(signal) {}
  [[nodiscard]] int signal() const { return signal_; }
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }

 private:
  int signal_;
};

/// From now on SIGINT, SIGTERM and SIGHUP (unless under nohup) are only noted, for the two calls below.
void catch_interrupts();

/// The first such signal that was caught, or 0.
int pending_interrupt();

void throw_if_interrupted();

/// An interrupt that has been noted is pending again.
void block_all_signals();

/// Undoes `catch_interrupts` and any blocking, for a program that is to run as if the caller had started it.
void restore_first_signals();

/// While one exists, Ctrl-Z is only noted, so that the harness can stop its trials before itself.
class SuspendCatcher {
 public:
  SuspendCatcher();
  SuspendCatcher(const SuspendCatcher&) = delete;
  SuspendCatcher& operator=(const SuspendCatcher&) = delete;
  ~SuspendCatcher();

  [[nodiscard]] static bool requested();

  /// Stops this process as Ctrl-Z would have, and returns when it is continued.
  static void suspend();
};

struct SignalInfo {
  int signal = 0;
  pid_t pid = 0;
  int stopped_by = 0;  ///< For a SIGCHLD about a traced thread's stop: the signal that stopped it.
};

/// Blocks some signals for good, and delivers them through a descriptor.
class SignalQueue {
 public:
  SignalQueue(std::initializer_list<int> signals);

  [[nodiscard]] std::vector<SignalInfo> take() const;
  [[nodiscard]] const Fd& fd() const { return fd_; }

 private:
  Fd fd_;
};

}  // namespace crashrate::os
