#pragma once

#include <vector>

#include "model/case.h"

namespace crashrate {

enum class Variants : bool { default_only, all };

/// The cases that one TARGET stands for: a name, name:variant, a file, a folder of cases, or CMake's build
/// folder with perhaps :PATTERN. Throws InputError.
std::vector<Case> resolve_target(const std::string& target, Variants variants = Variants::default_only);

/// A command, to be run in the caller's folder.
Case command_case(const Strings& command);

/// The file of each case that a name can find: those in ./cases, then the shipped ones that they do not hide.
std::vector<fs::path> named_case_files();

/// Every variant in a case file: the default one, then the others in the file's order.
/// Throws InputError, with the file and the line.
std::vector<Case> read_case_file(const fs::path& file);

}  // namespace crashrate
