#pragma once

#include <string_view>

#include "cli/options.h"
#include "report/json.h"

// The only ways out to the user. Each makes its text safe for a terminal.
namespace crashrate {

/// A line on standard error, under the program's name.
void say(std::string_view message);

/// Text on standard output, or on standard error if `--json -` has taken that.
void print(const Invocation& invocation, std::string_view text);

/// A command's result, as text and, if it was asked for, as JSON.
void present(const Invocation& invocation, std::string_view text, const Json& fields);

/// Throws InputError, so that a bad output path is found before the trials and not after them.
void require_writable(const std::filesystem::path& file);

/// The `crashrate show` command for a run, with `--store` if it needs one.
std::string show_command_for(const Invocation& invocation, const std::string& run);

}  // namespace crashrate
