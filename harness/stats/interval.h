#pragma once

#include <cstdint>

namespace crashrate::stats {

/// k events in n trials.
struct Count {
  std::int64_t k = 0;
  std::int64_t n = 0;

  friend Count operator+(Count a, Count b) { return {a.k + b.k, a.n + b.n}; }
  friend Count operator-(Count a, Count b) { return {a.k - b.k, a.n - b.n}; }
};

struct Interval {
  double lower = 0;
  double upper = 1;
};

/// The exact two-sided interval. It holds when n was fixed in advance, or trials stopped at the first event.
Interval clopper_pearson(Count count, double confidence);

/// The exact one-sided upper bound, under the same terms.
double upper_one_sided(Count count, double confidence);

/// An interval that holds at every n at once, so it stays valid whenever and whyever the trials stopped.
/// It keeps each rate whose likelihood is more than (1 - confidence) times that of the Jeffreys mixture.
Interval confidence_sequence(Count count, double confidence);

double log_likelihood(Count count, double rate);

/// The logarithm of a sequence's probability, averaged over the Jeffreys prior on its rate.
double log_jeffreys_mixture(Count count);

/// Whether two rates explain the counts 1 / (1 - confidence) times better than one does.
bool rates_differ(Count a, Count b, double confidence);

/// Fisher's exact test: the chance that A would have so large a share of the events, if the rates were equal.
double chance_of_excess(Count a, Count b);

/// The fewest trials that must all be clean to show that the rate is below `rate`. It is also the number
/// that shows a fault of that rate at least once, with probability `confidence`.
std::int64_t clean_trials_needed(double rate, double confidence);

inline constexpr std::int64_t fewest_passes = 10;
inline constexpr std::int64_t most_passes = 5000;

/// How many clean trials show that a fault has gone: they would miss it once in 100 at the lowest rate in the
/// interval. It is kept within those two bounds, so `most_passes` may be too few.
std::int64_t passes_needed(Interval rate);

}  // namespace crashrate::stats
