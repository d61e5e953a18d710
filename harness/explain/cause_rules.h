#pragma once

#include <span>

#include "explain/cause.h"

namespace crashrate {

/// What a rule may look at.
struct Facts {
  const Ending& ending;
  const Process* process;  ///< This and the next are null if there is no stack.
  const Thread* culprit;
  const std::vector<Finding>& findings;
};

/// A rule gives its cause only on evidence that nothing else would leave. It names no package.
using CauseRule = std::optional<Cause> (*)(const Facts&);

std::span<const CauseRule> crash_rules();
/// For crashes that come of how Python and native code meet.
std::span<const CauseRule> python_rules();
std::span<const CauseRule> hang_rules();

/// For a job that ran out of memory, that waits for a kernel, or whose ranks did not keep in step, however it
/// then ended.
std::optional<Cause> cause_in_job(const Ending& ending);

inline constexpr std::size_t quoted_width = 70;

inline bool crashed_with(const Facts& facts, int signal) {
  return facts.ending.outcome == Outcome::crashed && facts.ending.signal == signal;
}

inline bool has_crash_stack(const Facts& facts) {
  return facts.ending.outcome == Outcome::crashed && facts.culprit != nullptr;
}

std::string short_name(const Frame& frame);

/// " in duckdb::Query", or nothing.
std::string in_own_code(const Thread& thread);

}  // namespace crashrate
