#pragma once

#include <optional>

#include "environments/environment.h"
#include "model/packages.h"
#include "os/command.h"

namespace crashrate {

/// micromamba, mamba or conda.
std::optional<fs::path> find_conda();

/// The flags that make conda use the requirements' channels and no others; conda-forge if it names none.
Strings channel_flags(const Requirements& needs);

/// The commands that build the requirements at `prefix`, with whichever tools this machine has.
struct InstallSteps {
  std::string tools;  ///< Such as "micromamba and uv".
  std::vector<Strings> commands;
  std::map<Strings, Strings> otherwise;  ///< What to run in place of a command whose packages conflict.
};

/// It runs and writes nothing but a look at each Python's version. Throws Unavailable if no tool fits.
InstallSteps plan_install(const Requirements& needs, const fs::path& prefix);

/// Runs the steps, and writes their output to install.log beside the prefix. Throws Unavailable.
void run_install(const InstallSteps& steps, const Requirements& needs, const fs::path& prefix,
                 const Notify& notify);

/// The lines of a failed tool's output that are most likely to say what went wrong.
std::string last_words(const os::CommandResult& result);

/// Whether a version such as "3.11.7" is in a range such as ">=3.10,<3.13". It is read here, since there may
/// be neither uv nor a Python to ask.
bool is_python_in(const std::string& version, const std::string& range);

/// "3.13" for "3.13t".
std::string with_gil(const std::string& python);

/// The caller's variables, less those that would send an install into the caller's own environment.
Variables installer_variables();

/// The version of the caller's python3, such as "3.11.7"; empty if there is none.
std::string callers_python();

}  // namespace crashrate
