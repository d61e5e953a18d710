#include "stats/change_alarm.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace crashrate::stats {
namespace {

Count total_of(std::span<const Count> nights) {
  return std::accumulate(nights.begin(), nights.end(), Count{});
}

std::optional<Alarm> alarm_within(std::span<const Count> nights, std::size_t first, std::size_t last) {
  constexpr double threshold = 100;
  const auto window = nights.subspan(first, last - first + 1);
  const Count all = total_of(window);
  std::vector<double> weights;
  for (Count before; const Count& night : window.first(window.size() - 1)) {
    before = before + night;
    weights.push_back(log_jeffreys_mixture(before) + log_jeffreys_mixture(all - before));
  }
  const auto best = std::ranges::max_element(weights);
  const auto split = static_cast<std::size_t>(best - weights.begin()) + 1;
  const double peak = *best;
  for (double sum = 0; double& weight : weights) weight = sum += std::exp(weight - peak);

  const double log_factor =
      peak + std::log(weights.back() / static_cast<double>(weights.size())) - log_jeffreys_mixture(all);
  if (log_factor < std::log(threshold)) return std::nullopt;
  const auto quantile = [&](double share) {
    return first + 1 + (std::ranges::lower_bound(weights, share * weights.back()) - weights.begin());
  };
  return Alarm{last,
               first + split,
               std::min(first + split, quantile(0.025)),
               std::max(first + split, quantile(0.975)),
               total_of(window.first(split)),
               total_of(window.subspan(split)),
               std::exp(std::min(log_factor, 700.0))};
}

}  // namespace

std::vector<Alarm> find_changes(std::span<const Count> nights) {
  constexpr std::size_t window = 60;
  std::vector<Alarm> alarms;
  for (std::size_t first = 0, last = 1; last < nights.size(); ++last) {
    if (last - first == window) ++first;
    if (const auto alarm = alarm_within(nights, first, last)) {
      alarms.push_back(*alarm);
      first = ++last;
    }
  }
  return alarms;
}

}  // namespace crashrate::stats
