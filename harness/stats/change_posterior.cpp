#include "stats/change_posterior.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace crashrate::stats {
namespace {

using Real = long double;
using Row = std::vector<Real>;
constexpr int levels = ChangePosterior::rate_count;
constexpr int certain = levels - 1;

constexpr Real flat_prior = 0.25;
constexpr Real step_prior = 0.65;
constexpr Real window_prior = 0.10;

constexpr double rate_at(int level) {
  if (level == 0 || level == certain) return level == 0 ? 0 : 1;
  return static_cast<double>(1 << level) / ((1 << level) + 256);
}

double entropy(double p) {
  return p <= 0 || p >= 1 ? 0 : -(p * std::log(p)) - ((1 - p) * std::log1p(-p));
}

/// Calls visit(high, low, prior). The low rate is usually 0, or else has at most a quarter of the odds.
template <typename Visit>
void for_each_pair_of_rates(Visit visit) {
  for (int high = 1; high < levels; ++high) {
    const int lower_rates = high == certain ? certain - 1 : std::max(0, high - 2);
    visit(high, 0, (lower_rates == 0 ? 1 : Real{0.8}) / certain);
    for (int low = 1; low <= lower_rates; ++low) visit(high, low, Real{0.2} / lower_rates / certain);
  }
}

/// Products of one rate's likelihoods over all versions before, and from, each place.
struct Products {
  explicit Products(const Row& row) : before(row.size() + 1, 1), from(row.size() + 1, 1) {
    std::partial_sum(row.begin(), row.end(), before.begin() + 1, std::multiplies());
    std::partial_sum(row.rbegin(), row.rend(), from.rbegin() + 1, std::multiplies());
  }
  Row before;
  Row from;
};

/// The weight of every hypothesis, summed in the ways that a reading needs.
class Weights {
 public:
  explicit Weights(const std::array<Row, levels>& likelihoods)
      : likelihoods_(likelihoods),
        size_(static_cast<int>(likelihoods[0].size())),
        each_step_(size_ > 1 ? step_prior / 2 / (size_ - 1) : 0),
        each_window_(size_ > 2 ? window_prior * 2 / (size_ - 1) / (size_ - 2) : 0),
        rises_(size_),
        falls_(size_),
        opens_(size_),
        closes_(size_),
        high_(size_),
        ends_here_(size_) {
    for (const Row& row : likelihoods) products_.emplace_back(row);
    at_rate_.fill(Row(size_));
    for (int level = 1; level < levels; ++level) {
      const Real weight = flat_prior / certain * products_[level].from[0];
      flat_ += weight;
      for (Real& sum : at_rate_[level]) sum += weight;
    }
    total_ = flat_;
    for_each_pair_of_rates([this](int high, int low, Real prior) { add(high, low, prior); });
  }

  [[nodiscard]] ChangePosterior::Shape best() const {
    ChangePosterior::Shape best{0, size_ - 1, share(flat_)};
    const auto consider = [&](int first, int last, Real weight) {
      if (share(weight) > best.posterior) best = {first, last, share(weight)};
    };
    for (int version = 1; version < size_; ++version) {
      consider(version, size_ - 1, rises_[version]);
      consider(0, version - 1, falls_[version]);
    }
    // A window that holds most of the posterior also has the likeliest of each edge.
    const auto peak = [](const Row& row) {
      return static_cast<int>(std::ranges::max_element(row) - row.begin());
    };
    if (const int first = peak(opens_), end = peak(closes_); first > 0 && first < end)
      consider(first, end - 1, window(first, end));
    return best;
  }

  [[nodiscard]] double change_at(int version) const {
    return share(rises_[version] + falls_[version] + opens_[version] + closes_[version]);
  }

  /// H(E[p]) - E[H(p)].
  [[nodiscard]] double information_at(int version) const {
    static const auto entropies = [] {
      std::array<double, levels> all{};
      for (int level = 0; level < levels; ++level) all.at(level) = entropy(rate_at(level));
      return all;
    }();
    double mean = 0;
    double noise = 0;
    for (int level = 1; level < levels; ++level) {
      const double probability = share(at_rate_[level][version]);
      mean += probability * rate_at(level);
      noise += probability * entropies[level];
    }
    return entropy(mean) - noise;
  }

 private:
  [[nodiscard]] double share(Real weight) const {
    return total_ > 0 ? static_cast<double>(weight / total_) : 0;
  }

  [[nodiscard]] Real window(int first, int end) const {
    Real sum = 0;
    for_each_pair_of_rates([&](int high, int low, Real prior) {
      const Real inside =
          std::accumulate(&likelihoods_[high][first], &likelihoods_[high][end], Real{1}, std::multiplies());
      sum += prior * each_window_ * products_[low].before[first] * inside * products_[low].from[end];
    });
    return sum;
  }

  /// One pass each way sums all steps and windows, and how much of that has each version at the high rate.
  void add(int high, int low, Real prior) {
    const Row& likely = likelihoods_[high];
    const Products& up = products_[high];
    const Products& down = products_[low];
    const Real step = prior * each_step_;
    const Real window = prior * each_window_;

    Real risen = 0;
    Real open = 0;
    high_[0] = 0;
    for (int version = 1; version < size_; ++version) {
      const Real rise = step * down.before[version] * up.from[version];
      rises_[version] += rise;
      high_[version] = risen += rise;
      closes_[version] += window * open * down.from[version];
      ends_here_[version] = open = (open + down.before[version]) * likely[version];
    }
    Real sum = risen;
    Real fallen = 0;
    Real rest = 0;
    for (int version = size_ - 1; version > 0; --version) {
      const Real fall = step * up.before[version] * down.from[version];
      const Real opening = window * down.before[version] * likely[version] * rest;
      falls_[version] += fall;
      opens_[version] += opening;
      high_[version] += window * ends_here_[version] * rest;
      high_[version - 1] += fallen += fall;
      sum += fall + opening;
      rest = down.from[version] + (likely[version] * rest);
    }
    total_ += sum;
    for (int version = 0; version < size_; ++version) {
      at_rate_[high][version] += high_[version];
      at_rate_[low][version] += sum - high_[version];
    }
  }

  const std::array<Row, levels>& likelihoods_;
  int size_;
  Real each_step_;
  Real each_window_;
  std::vector<Products> products_;
  Real total_ = 0;
  Real flat_ = 0;
  Row rises_, falls_, opens_, closes_;  ///< By the first version after the change.
  std::array<Row, levels> at_rate_;
  Row high_, ends_here_;  ///< Working space of `add`.
};

}  // namespace

ChangePosterior::ChangePosterior(int versions) {
  likelihoods_.fill(Row(versions, 1));
}

void ChangePosterior::set(int version, Count count) {
  std::array<double, levels> logs{};
  for (int level = 0; level < levels; ++level) logs.at(level) = log_likelihood(count, rate_at(level));
  const double best = std::ranges::max(logs);
  for (int level = 0; level < levels; ++level)
    likelihoods_.at(level).at(version) = std::exp(Real{logs.at(level) - best});
}

ChangePosterior::Reading ChangePosterior::read() const {
  const Weights weights(likelihoods_);
  Reading reading{weights.best()};
  for (int version = 0; version < std::ssize(likelihoods_[0]); ++version) {
    reading.change.push_back(weights.change_at(version));
    reading.information.push_back(weights.information_at(version));
  }
  return reading;
}

}  // namespace crashrate::stats
