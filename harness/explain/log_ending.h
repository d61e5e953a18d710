#pragma once

#include "explain/log_record.h"

namespace crashrate {

struct LogAnswer {
  /// Its outcome and signal are the worst of any process. All else is of the first failure.
  Ending ending;
  Output excerpt;
  Strings notes;  ///< What was set aside, and what the log cannot show.
};

LogAnswer explain_log(const LogRecord& log);

}  // namespace crashrate
