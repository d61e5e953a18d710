#pragma once

#include <optional>
#include <string>

#include "document/document.h"
#include "model/run.h"
#include "stats/interval.h"

namespace crashrate {

enum class Method : std::uint8_t { clopper_pearson, confidence_sequence };
constexpr auto names(Method /*tag*/) {
  return std::to_array<std::string_view>({"clopper-pearson", "confidence-sequence"});
}

/// What a count says of a rate.
struct Estimate {
  stats::Count count;
  std::optional<double> rate;
  stats::Interval interval;
  double at_most = 1;  ///< The one-sided upper bound, where there is one.

  doc::Range range() const { return {interval.lower, interval.upper, rate}; }
};

/// The interval that is valid for the way in which the arm's trials stopped.
Method method_for(const Arm& arm);

Estimate estimate(stats::Count count, Method method, double confidence);

/// For `events` among the arm's trials.
Estimate estimate(const Arm& arm, std::int64_t events, double confidence);

/// For the faults in one place, whose share of the trials was not fixed in advance.
Estimate estimate(const Place& place, double confidence);

/// Stopping at the first fault inflates k / n: it averages 26% when the truth is 10%.
bool has_fair_rate(const Arm& arm);

/// The faults among the trials that are not set aside. A plain run with faults sets none aside.
stats::Count usable_count(const Arm& arm);

/// The highest rate that an arm with no fault still allows. Only trials that passed speak for it, since any
/// other may have ended before it reached the fault.
double clean_bound(const Arm& arm, double confidence);

/// "9.5%", "27%", "0.012%". Only 0 and 1 themselves come out as 0% and 100%.
std::string percent(double rate);

/// "95%", "99.9%": exact, for a figure that the user chose.
std::string exact_percent(double share);

/// "2.1% to 27%".
std::string range_text(const stats::Interval& interval);

}  // namespace crashrate
