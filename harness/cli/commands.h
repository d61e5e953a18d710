#pragma once

#include <memory>

#include "cli/options.h"

namespace crashrate {

/// What several commands share.
enum Takes : std::uint8_t { takes_command = 1, takes_slurm = 2, takes_ci_files = 4, takes_summary = 8 };

struct CommandEntry {
  int order;  ///< Of its line in the help.
  const char* name;
  const char* summary;
  unsigned takes = 0;
  std::unique_ptr<Command> (*make)() = nullptr;
};

/// All the commands, by their order.
inline std::multimap<int, CommandEntry>& command_entries() {
  static std::multimap<int, CommandEntry> entries;
  return entries;
}

/// One of these, in the command's own file, adds it to the program.
template <typename Kind>
struct Registered {
  explicit Registered(CommandEntry entry) noexcept {
    entry.make = []() -> std::unique_ptr<Command> { return std::make_unique<Kind>(); };
    command_entries().emplace(entry.order, entry);
  }
};

struct CommandHelp {
  std::string name;
  std::string summary;
  std::vector<FlagHelp> flags;  ///< Other than the common ones.
};

std::vector<CommandHelp> command_help();

/// The flags that every command takes.
std::vector<FlagHelp> common_help();

/// The whole program. `arguments` starts with its own name.
int run_program(const Strings& arguments);

}  // namespace crashrate
