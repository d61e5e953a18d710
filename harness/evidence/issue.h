#pragma once

#include <vector>

#include "document/document.h"
#include "evidence/gather.h"

namespace crashrate {

/// "SIGSEGV at exit in arrow::py::PyExtensionType::~PyExtensionType (10 of 10 runs)".
std::string suggested_title(const Evidence& evidence);

std::string masking_sentence(const Evidence& evidence);

/// An issue's text, with what a maintainer needs first, and within GitHub's 65,536 characters.
std::string markdown_report(const Evidence& evidence);

/// The issue as a page, with plots and with nothing shortened.
std::string html_report(const Evidence& evidence);

/// Shell commands that build and loop the repro without crashrate, and count its exit codes.
std::string plain_steps(const Evidence& evidence);

/// For a maintainer who wants the effect of --provoke without crashrate.
std::string_view provoker_source();

/// The rate as it settled, and a square for each trial. Only a page draws them.
doc::Document trial_plots(const std::vector<Mark>& marks, double confidence);

/// One shell command that installs what the repro needs. Empty if it needs no package.
std::string install_line(const Evidence& evidence);

/// Python, those packages, the system and the GPU.
doc::Table versions_that_matter(const Evidence& evidence);

/// Where the package takes reports, as its own metadata says. Empty if that is not known. It reads the
/// package's files.
std::string tracker_of(const InstalledPackage& package, const Conditions& conditions);

/// Empty if the fault shows in an exit code, without crashrate.
Strings flags_that_show_it(const Arm& arm);

}  // namespace crashrate
