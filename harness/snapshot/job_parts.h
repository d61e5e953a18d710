#pragma once

#include <functional>

#include "model/snapshot.h"

// What every source of snapshots adds in the same way.
namespace crashrate {

/// Takes the files that one process has mapped as code.
void add_libraries(Strings files, Snapshot& job);

/// Two threads that wait in one function are told apart by their lines, whose numbers change with each edit.
void add_statements(Process& process, const std::function<std::string(const fs::path&)>& text_of);
/// The usual `text_of`. Empty for anything but a file.
std::string text_on_disk(const fs::path& file);

/// pytest keeps a test's output to itself, and loses it when the process dies.
void add_hidden_output(Snapshot& job);

/// Without the line that the driver writes for each multiprocessor as it dumps.
Output output_to_keep(const Snapshot& job);

}  // namespace crashrate
