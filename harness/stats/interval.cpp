#include "stats/interval.h"

#include <boost/math/distributions/hypergeometric.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/tools/roots.hpp>
#include <cmath>
#include <numbers>

namespace crashrate::stats {
namespace {

double upper_bound(Count count, double tail) {
  if (count.k == count.n) return 1;
  return boost::math::ibetac_inv(static_cast<double>(count.k + 1), static_cast<double>(count.n - count.k),
                                 tail);
}

}  // namespace

double log_likelihood(Count count, double rate) {
  const double events = count.k == 0 ? 0 : static_cast<double>(count.k) * std::log(rate);
  const double others = count.k == count.n ? 0 : static_cast<double>(count.n - count.k) * std::log1p(-rate);
  return events + others;
}

Interval clopper_pearson(Count count, double confidence) {
  const double tail = (1 - confidence) / 2;
  const auto k = static_cast<double>(count.k);
  const auto n = static_cast<double>(count.n);
  return {count.k == 0 ? 0 : boost::math::ibeta_inv(k, n - k + 1, tail), upper_bound(count, tail)};
}

double upper_one_sided(Count count, double confidence) {
  return upper_bound(count, 1 - confidence);
}

double log_jeffreys_mixture(Count count) {
  using std::lgamma;
  const auto k = static_cast<double>(count.k);
  const auto n = static_cast<double>(count.n);
  return lgamma(k + 0.5) + lgamma(n - k + 0.5) - lgamma(n + 1) - std::log(std::numbers::pi);
}

Interval confidence_sequence(Count count, double confidence) {
  if (count.n == 0) return {};
  const double threshold = log_jeffreys_mixture(count) + std::log1p(-confidence);
  const auto margin = [&](double rate) { return log_likelihood(count, rate) - threshold; };
  const auto edge = [&](double from, double to) {
    return boost::math::tools::bisect(margin, from, to, boost::math::tools::eps_tolerance<double>());
  };
  // The likelihood peaks at k / n, where it is above any mixture, and falls away on each side.
  const double peak = static_cast<double>(count.k) / static_cast<double>(count.n);
  return {count.k == 0 ? 0 : edge(0, peak).first, count.k == count.n ? 1 : edge(peak, 1).second};
}

bool rates_differ(Count a, Count b, double confidence) {
  return log_jeffreys_mixture(a) + log_jeffreys_mixture(b) - log_jeffreys_mixture(a + b) >=
         -std::log1p(-confidence);
}

double chance_of_excess(Count a, Count b) {
  if (a.k == 0 || b.k == b.n) return 1;
  const Count all = a + b;
  const boost::math::hypergeometric spread(static_cast<unsigned>(all.k), static_cast<unsigned>(a.n),
                                           static_cast<unsigned>(all.n));
  return cdf(complement(spread, static_cast<unsigned>(a.k - 1)));
}

std::int64_t clean_trials_needed(double rate, double confidence) {
  // Where the quotient is a whole number, as for 90% against 99%, rounding must not add a trial.
  constexpr double slack = 1e-9;
  const double needed = std::ceil((std::log1p(-confidence) / std::log1p(-rate)) - slack);
  return static_cast<std::int64_t>(std::clamp(needed, 1.0, 1e18));
}

std::int64_t passes_needed(Interval rate) {
  return rate.lower > 0 ? std::clamp(clean_trials_needed(rate.lower, 0.99), fewest_passes, most_passes)
                        : most_passes;
}

}  // namespace crashrate::stats
