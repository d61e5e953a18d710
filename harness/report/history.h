#pragma once

#include "model/run.h"
#include "report/estimate.h"
#include "report/json.h"
#include "report/sections.h"
#include "stats/change_alarm.h"

namespace crashrate {

/// One case's part in one run.
struct HistoryRun {
  std::string run;
  Seconds started{};
  Estimate faults;  ///< Among the trials that passed or were the fault.
  std::int64_t set_aside = 0;
  std::string conditions;  ///< Their id.
  std::string driver;
  bool mixed = false;  ///< A library was not the same in all its trials.
  std::optional<Revision> commit;
};

struct RateChange {
  stats::Alarm alarm;
  std::vector<Difference> differences;  ///< Across all the runs on which it may have come.
};

/// A case's runs under the same settings. The driver, libraries and source may differ among them, and
/// may explain a change in the rate.
struct Series {
  Case spec;
  std::string settings;
  std::vector<HistoryRun> runs;
  std::vector<RateChange> changes;
};

struct History {
  double confidence = 0;
  std::string latest_run;
  std::vector<Series> series;
};

Document change_document(const Series& series, const RateChange& change, Detail detail);
Document history_document(const History& history, Detail detail);
Json history_json(const History& history);

}  // namespace crashrate
