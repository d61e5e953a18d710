#pragma once

#include <string>

#include "model/run.h"

// Results for a terminal or a log. Callers pass them through `printable`, as they hold text from children.
namespace crashrate {

enum class Detail : bool {
  brief,  ///< A case fits on one screen.
  full,
};

/// How the arm's trials ended, with the telling frames of each group.
std::string groups_text(const Arm& arm, double confidence, Detail detail);

std::string arm_text(const Arm& arm, double confidence, Detail detail);
std::string arms_text(const Run& run, Detail detail);

/// How many cases had each verdict; nothing for a single case.
std::string totals_text(const Run& run);

std::string finding_text(const Finding& finding, Detail detail);

std::string libraries_text(const Arm& arm);

/// Everything that was recorded of the conditions, one to a line.
std::string conditions_text(const Arm& arm);

/// One trial, with its stacks and its output.
std::string trial_text(const Arm& arm, const TrialRecord& trial);

/// The heading and the lines of a list of trials.
std::string trial_heading();
std::string trial_line(const TrialRecord& trial, bool counted);

/// Breaks a paragraph at spaces. Lines after the first are indented.
std::string wrap(std::string_view paragraph, std::size_t indent);

}  // namespace crashrate
