#pragma once

#include "explain/log_record.h"

// Which process, and which rank, the events of a log are of.
namespace crashrate {

/// Gives each event the rank that other events tie to its pid, its local rank, its task or its file.
void learn_ranks(LogRecord& log);

/// Whether nothing says that they are of different processes. A rank's workers count as the rank.
bool may_be_same_process(const LogEvent& a, const LogEvent& b);

/// The ranks that the log would show if they had failed. Empty if it shows that a part of the job is missing.
Ranks ranks_heard_in(const LogRecord& log);

}  // namespace crashrate
