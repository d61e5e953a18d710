#pragma once

#include "model/packages.h"

namespace crashrate {

// The lines of pip's requirements files. They reach the installer as they are, but for their paths.

/// The text of a file that lists packages. Throws InputError.
std::string package_file_text(const fs::path& file);

/// Adds the file's lines, and those of the files that it includes. Throws InputError.
void add_requirements(const fs::path& file, Requirements& needs);

/// Adds one line, whose paths start from the folder of `file`. Throws InputError.
void add_requirement(const std::string& line, const fs::path& file, Requirements& needs);

/// The normal name of the package that a line asks for; empty for an option or a bare address.
std::string required_name(const std::string& line);

std::string file_address(const fs::path& path);

/// The file or folder that a line names by such an address; empty if it names none.
fs::path local_path_in(const std::string& line);

/// The requirements' lines that say where pip looks for packages, as words for pip's command line.
Strings index_flags(const Requirements& needs);

/// Its indexes as lines of a requirements file, with no passwords, for a report.
Strings public_indexes(const Requirements& needs);

std::string without_password(const std::string& address);

}  // namespace crashrate
