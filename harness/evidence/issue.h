#pragma once

#include "evidence/gather.h"

namespace crashrate {

/// "SIGSEGV at exit in arrow::py::PyExtensionType::~PyExtensionType (10 of 10 runs)".
std::string suggested_title(const Evidence& evidence);

std::string masking_sentence(const Evidence& evidence);

/// None if nothing that it uses is left out.
Words left_out_sentences(const Repro& repro);

/// An issue's text, with what a maintainer needs first, and within GitHub's 65,536 characters.
std::string markdown_report(const Evidence& evidence);

/// The same as a page, with plots and with nothing shortened.
std::string html_report(const Evidence& evidence);

/// Shell commands that build and loop the repro without crashrate, and count its exit codes.
std::string plain_steps(const Evidence& evidence);

/// For a maintainer who wants the effect of --provoke without crashrate.
std::string_view provoker_source();

}  // namespace crashrate
