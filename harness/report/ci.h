#pragma once

#include "model/run.h"
#include "report/history.h"

namespace crashrate {

/// For a CI job's page: a row for each case, and the details of those that went wrong.
Document ci_summary(const Run& run, bool no_skips);
/// The changes that each case's latest run has shown; empty if there are none.
Document ci_summary(const History& history);

/// GitHub's workflow commands, one to a line. Files are named relative to `workspace`, if they are in it.
std::string annotations(const Run& run, bool no_skips, const fs::path& workspace);
std::string annotations(const History& history);

/// The text with nothing in it that GitHub's runner would take for a workflow command.
std::string without_commands(std::string_view text);

/// One test for each case and variant. `examples` holds, by arm, a trial that shows what went wrong.
std::string junit_xml(const Run& run, bool no_skips, const std::map<int, TrialRecord>& examples);

}  // namespace crashrate
