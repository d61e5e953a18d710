#pragma once

#include "explain/log_record.h"

namespace crashrate {

struct LogAnswer {
  /// Its outcome and signal are the worst of any process. All else is of the first failure.
  Ending ending;
  Output excerpt;
  Strings notes;                   ///< What was set aside, and what the log cannot show.
  std::optional<Symptom> symptom;  ///< Of the first failure, if there is one.
  bool has_exception = false;      ///< That failure is an exception.
  bool has_rival = false;          ///< Another may as well have been the first.
  Origin origin;                   ///< Of that failure, as far as its own lines say.
  bool has_timeout = false;        ///< Any rank reports one, or a mismatch.
  std::set<std::int64_t> victims;  ///< The ranks that report a timeout, a broken connection or a mismatch.
};

LogAnswer explain_log(const LogRecord& log);

}  // namespace crashrate
