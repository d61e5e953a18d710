#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace crashrate::os {

using Variables = std::map<std::string, std::string>;

Variables current_variables();
/// One of those; empty if it is not set.
std::string variable(const std::string& name);

/// Reads entries of the form NAME=VALUE, each ended by a NUL, as `env -0` and /proc/PID/environ give them.
Variables parse_variables(std::string_view entries);

/// The variable's value; empty if it is not set.
std::string lookup(const Variables& variables, const std::string& name);

/// Puts `entry` first in a list that is separated by colons.
void prepend(Variables& variables, const std::string& name, const std::string& entry);

/// Has the library loaded ahead of all others.
void add_preload(const std::string& library, Variables& variables);

/// In bytes: what the kernel allows a command, less the variables.
std::int64_t room_for_arguments();

/// The program that a shell with these variables would run for `name`.
std::optional<std::filesystem::path> find_program(const std::string& name, const Variables& variables);

}  // namespace crashrate::os
