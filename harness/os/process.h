#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/fd.h"
#include "os/variables.h"

namespace crashrate::os {

/// How a process ended: exactly one of the two is set.
struct Exit {
  std::optional<int> code;
  int signal = 0;
};

Exit exit_from_status(int status);

/// Why a traced thread has stopped.
struct Stop {
  enum class Kind : std::uint8_t { signal, job_control, new_thread, exec, exiting, system_call, other };

  Kind kind = Kind::other;
  int signal = 0;
};

struct ChildEvent {
  pid_t pid = 0;
  Exit exit;  ///< Unless it has only stopped.
  std::optional<Stop> stop;
};

inline constexpr pid_t any_child = -1;

/// The next stop of a traced thread, or the next death, which it reaps. It does not block.
std::optional<ChildEvent> poll_child(pid_t pid);

/// Waits for a child to end. Nothing if it has not done so in time.
std::optional<Exit> wait_for_exit(pid_t pid, Seconds timeout);

bool has_children();

/// For exec, with a null at the end.
std::vector<char*> pointers_to(std::vector<std::string>& strings);

/// Runs `body` in a fork of this process, in a new process group, and exits with its result.
/// The fork never returns into its caller, and runs no destructors of the parent's objects.
pid_t fork_process(const std::function<int()>& body);

}  // namespace crashrate::os
