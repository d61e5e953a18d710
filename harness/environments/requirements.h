#pragma once

#include <filesystem>

#include "model/recipe.h"

namespace crashrate {

// The lines of pip's requirements files. They reach the installer as they are, but for their paths.

/// The text of a file that lists packages. Throws InputError.
std::string recipe_text(const std::filesystem::path& file);

/// Adds the file's lines, and those of the files that it includes. Throws InputError.
void add_requirements(const std::filesystem::path& file, Recipe& recipe);

/// Adds one line, whose paths start from the folder of `file`. Throws InputError.
void add_requirement(const std::string& line, const std::filesystem::path& file, Recipe& recipe);

/// The normal name of the package that a line asks for; empty for an option or a bare address.
std::string required_name(const std::string& line);

std::string file_address(const std::filesystem::path& path);

/// The file or folder that a line names by such an address; empty if it names none.
std::filesystem::path local_path_in(const std::string& line);

/// The recipe's lines that say where pip looks for packages, as words for pip's command line.
Words index_flags(const Recipe& recipe);

/// The same as lines, with no passwords, for a report.
Words public_indexes(const Recipe& recipe);

std::string without_password(const std::string& address);

}  // namespace crashrate
