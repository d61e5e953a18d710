#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace crashrate::os {

/// The processors that this process may run on.
int usable_cpus();

std::string cpu_model();

/// Such as "Linux 6.8.0-45-generic".
std::string kernel_release();

/// Where the kernel writes core files; a program, if it starts with "|".
std::string core_pattern();

/// Whether the names of core files hold the pid.
bool cores_are_told_apart();

std::string host_name();
std::string user_name();
unsigned user_id();

/// How many processes of this one's control group Linux has killed for lack of memory; 0 if it does not tell.
std::int64_t memory_kills();

/// In bytes: what the machine has available, or the limit of this process's control group if that is less.
std::int64_t free_memory();

/// In bytes: the most that any one of the descendants that have been reaped had in memory.
std::int64_t largest_child_memory();

/// Over the last minute.
double load_average();

/// A line from standard input. A terminal gets as long as it takes, and anything else only a moment, so that
/// a job with an open pipe for input does not hang.
std::string read_reply();

/// The width of the terminal on standard error; nothing if that is a log, or a terminal that cannot redraw.
std::optional<int> terminal_width();

}  // namespace crashrate::os
