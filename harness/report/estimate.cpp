#include "report/estimate.h"

#include <cmath>

namespace crashrate {

Method method_for(const Arm& arm) {
  const bool exact = arm.stop == Stop::planned || arm.stop == Stop::first_fault || arm.stop == Stop::skipped;
  return exact && !arm.spec.schedule.extended ? Method::clopper_pearson : Method::confidence_sequence;
}

Estimate estimate(stats::Count count, Method method, double confidence) {
  if (count.n == 0) return {};
  const double rate = static_cast<double>(count.k) / static_cast<double>(count.n);
  if (method == Method::clopper_pearson)
    return {count, rate, stats::clopper_pearson(count, confidence),
            stats::upper_one_sided(count, confidence)};
  const auto interval = stats::confidence_sequence(count, confidence);
  return {count, rate, interval, interval.upper};
}

Estimate estimate(const Arm& arm, std::int64_t events, double confidence) {
  if (arm.stop == Stop::once) return {{events, arm.tally.trials()}};
  Estimate result = estimate({events, arm.tally.trials()}, method_for(arm), confidence);
  if (!has_fair_rate(arm)) result.rate.reset();
  return result;
}

Estimate estimate(const Place& place, double confidence) {
  return estimate({place.tally.of(Role::fault), place.tally.trials()}, Method::confidence_sequence,
                  confidence);
}

bool has_fair_rate(const Arm& arm) {
  return !arm.spec.schedule.until_fault && arm.stop != Stop::first_fault && arm.stop != Stop::once;
}

stats::Count usable_count(const Arm& arm) {
  const Tally& tally = arm.tally;
  const std::int64_t faults = tally.of(Role::fault);
  if (faults > 0 && !arm.spec.schedule.searched) return {faults, tally.trials()};
  return {faults,
          faults + tally.of(Role::clean) + (arm.spec.counting.reached.empty() ? 0 : tally.mere_failures())};
}

double clean_bound(const Arm& arm, double confidence) {
  return estimate({0, arm.tally.of(Role::clean)}, method_for(arm), confidence).at_most;
}

std::string percent(double rate) {
  if (rate <= 0) return "0%";
  if (rate >= 1) return "100%";
  // Two significant digits of the distance from the nearer end, and a tenth of a point at least.
  const double distance = 100 * std::min(rate, 1 - rate);
  const int decimals = std::max(1, 1 - static_cast<int>(std::floor(std::log10(distance * 1.005))));
  return fmt::format("{:.{}f}%", 100 * rate, decimals);
}

std::string exact_percent(double share) {
  return fmt::format("{:.10g}%", 100 * share);
}

std::string range_text(const stats::Interval& interval) {
  return fmt::format("{} to {}", percent(interval.lower), percent(interval.upper));
}

}  // namespace crashrate
