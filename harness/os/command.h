#pragma once

#include <string>
#include <vector>

#include "os/process.h"

namespace crashrate::os {

/// A tool that the harness runs for itself, such as a compiler. It is never a trial.
struct Command {
  std::vector<std::string> words;
  Variables variables = current_variables();
  Seconds timeout{60};
  std::filesystem::path directory;
  bool interruptible = true;  ///< If so, an interrupt kills it, and Interrupted is thrown.
};

struct CommandResult {
  std::string out;
  std::string err;
  std::string failure;  ///< How it went wrong, such as "exit code 1". Empty if it exited 0.

  [[nodiscard]] bool succeeded() const { return failure.empty(); }
};

/// Runs the command to its end.
CommandResult run_command(const Command& command);

}  // namespace crashrate::os
