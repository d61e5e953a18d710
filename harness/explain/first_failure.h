#pragma once

#include "explain/log_record.h"

namespace crashrate {

/// An event that shows that something went wrong.
struct Failure {
  const LogEvent* event = nullptr;
  Symptom symptom = Symptom::own;
  int signal = 0;
};

/// The failures of a log, told apart. The log must outlive it.
struct SortedFailures {
  std::vector<Failure> all;  ///< Without what the job survived, and without a launcher's clean-up.
  std::optional<Failure> first;
  Ranks ranks;  ///< Those that went wrong first. `first` is then that of the first of them, if it has one.
  std::optional<RankFault> rank_fault;
  const LogEvent* rival = nullptr;     ///< Another process's own failure, which may as well have come first.
  const LogEvent* later = nullptr;     ///< The first such that is known to have come later.
  const LogEvent* survived = nullptr;  ///< The last exception that is taken to have been caught.
};

SortedFailures sort_failures(const LogRecord& log);

/// The exit that ends a log of a job that passed. Null if there is none.
const LogEvent* good_end_of(const LogRecord& log);

/// The Python stack that an event has, innermost first.
std::vector<CodePlace> python_stack_in(const LogEvent& event);

}  // namespace crashrate
