#pragma once

#include "environments/environment.h"
#include "model/conditions.h"

namespace crashrate {

/// Exactly what is installed, by name: read from conda's records and the packages' own metadata.
std::vector<Package> installed_packages(const Environment& environment, const PythonInfo& python);

/// The packages, with the address of each conda archive as its environment records it.
std::vector<Package> with_addresses(const Conditions& conditions);

/// Adds NAME==VERSION to pip's lines, after the index that it needs, if that is known.
void add_pin(const std::string& pin, Requirements& needs);

/// The requirements that install exactly these packages. With addresses, conda installs even a bad mix.
Requirements requirements_for(const std::vector<Package>& packages, const Strings& indexes = {});

/// The folder that the package was installed from; empty if it was not.
fs::path project_of(const Package& package);

/// The folder of a project from which its modules can be imported.
fs::path import_folder(const fs::path& project);

/// The folder of each editable package, and what was installed of any other that came from a folder.
std::vector<fs::path> files_of_local_packages(const PythonInfo& python);

/// Such as "3.12" or "3.13t". Empty if Python is not among them.
std::string python_release(const std::vector<Package>& packages);

}  // namespace crashrate
