#pragma once

#include <string>

#include "model/run.h"

// Results for a terminal or a log. Callers pass them through `printable`, as they hold text from children.
namespace crashrate {

std::string run_text(const Run& run);

/// Everything that was recorded of the conditions, one to a line.
std::string conditions_text(const Arm& arm);

/// One trial, with its output.
std::string trial_text(const Arm& arm, const TrialRecord& trial);

/// The heading and the lines of a list of trials.
std::string trial_heading();
std::string trial_line(const TrialRecord& trial, bool counted);

/// Breaks a paragraph at spaces. Lines after the first are indented.
std::string wrap(std::string_view paragraph, std::size_t indent);

}  // namespace crashrate
