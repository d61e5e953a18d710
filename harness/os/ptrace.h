#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "os/process.h"
#include "os/processor.h"

/// A traced thread can be killed at any moment, even while it is stopped. So each call here may find it gone,
/// and then does or returns nothing: its exit still arrives through wait.
namespace crashrate::os::ptrace {

/// Follows the process and all that it starts. They die with this process. False if it is refused.
[[nodiscard]] bool seize(pid_t pid);

/// Asks one thread to stop, and follows nothing else. It goes on if the calling thread ends.
[[nodiscard]] bool seize_and_interrupt(pid_t tid);

/// At that stop: a call that the kernel has ended with EINTR for it, as it does epoll_wait, is made again.
/// Some processors need what was seen of the call before the stop.
void undo_interruption(pid_t tid, const std::optional<SystemCall>& as_it_began);

/// Why this process cannot trace its children; nothing if it can.
std::optional<std::string> refusal();

void resume(pid_t tid, int signal = 0, bool to_system_call = false);
/// Leaves a thread in its job-control stop, from which SIGCONT wakes it.
void leave_stopped(pid_t tid);
void interrupt(pid_t tid);
void detach(pid_t tid, int signal = 0);

/// At a stop for a system call: if that is ptrace, the thread that it would start to trace.
std::optional<pid_t> wanted_for_tracing(pid_t tid);

/// At any stop: the call that the thread was in. Its number is negative if there is none.
std::optional<SystemCall> system_call(pid_t tid);

/// At a stop for a signal: if that has interrupted a call, and the call is wanted, the thread makes it again
/// after the handler, in place of seeing EINTR.
void restart_interrupted_call(pid_t tid, const std::function<bool(const SystemCall&)>& wanted);

std::optional<Registers> registers(pid_t tid);

struct Delivery {
  bool now_exiting = false;  ///< It was killed since the stop was reported, and has reached its exit stop.
  std::optional<std::uint64_t> address;  ///< Of a real fault.
  pid_t sender = 0;                      ///< Of a signal that was sent.
};

Delivery delivery_of(const siginfo_t& info);

/// At a stop for a signal.
std::optional<Delivery> delivery(pid_t tid);

/// At an exit stop: how the thread is ending.
std::optional<Exit> pending_exit(pid_t tid);

/// At a stop for a new thread, its id. At an exec stop, the id that the thread had before the exec.
std::optional<pid_t> other_id(pid_t tid);

std::optional<std::uint64_t> read_word(pid_t tid, std::uint64_t address);

/// As many of the bytes as can be read.
std::string read_bytes(pid_t tid, std::uint64_t address, std::size_t size);

/// A text that ends with a NUL within the longest path. Nothing if there is none.
std::optional<std::string> read_path(pid_t tid, std::uint64_t address);

[[nodiscard]] bool write_bytes(pid_t tid, std::uint64_t address, std::string bytes);

}  // namespace crashrate::os::ptrace
