#include "stats/version_search.h"

#include <algorithm>
#include <numbers>
#include <numeric>

namespace crashrate::stats {
namespace {

/// The middle, then the quarters, down to sixteenths. Each costs an install, so finer ones are left out.
std::vector<int> coarse_to_fine(int size) {
  std::vector<int> inner;
  for (int parts = 2; parts <= 16; parts *= 2) {
    for (int part = 1; part < parts; part += 2) {
      const int place = (((size - 1) * part) + (parts / 2)) / parts;
      if (place > 0 && place < size - 1 && std::ranges::count(inner, place) == 0) inner.push_back(place);
    }
  }
  return inner;
}

}  // namespace

VersionSearch::VersionSearch(int versions, double gamma)
    : gamma_(gamma), counts_(versions), usable_(versions), posterior_(versions) {
  std::iota(usable_.begin(), usable_.end(), 0);
}

VersionSearch::VersionSearch(int versions, std::vector<int> line, double gamma)
    : gamma_(gamma), counts_(versions), usable_(std::move(line)), posterior_(usable()) {}

void VersionSearch::set(int version, Count count) {
  counts_.at(version) = count;
  const auto place = std::ranges::find(usable_, version);
  if (place != usable_.end()) posterior_.set(static_cast<int>(place - usable_.begin()), count);
  reading_.reset();
}

void VersionSearch::drop(int version) {
  std::erase(usable_, version);
  posterior_ = ChangePosterior(usable());
  for (const int kept : usable_) set(kept, counts_[kept]);
}

const ChangePosterior::Reading& VersionSearch::reading() const {
  if (!reading_) reading_ = posterior_.read();
  return *reading_;
}

bool VersionSearch::any_fault() const {
  return std::ranges::any_of(usable_, [&](int version) { return counts_[version].k > 0; });
}

std::int64_t VersionSearch::clean_at_each_end() const {
  return std::min(counts_[usable_.front()].n, counts_[usable_.back()].n);
}

int VersionSearch::look_for_first_fault() {
  const auto inner = coarse_to_fine(usable());
  // No more goes into getting inner versions ready than into the trials at the ends.
  const auto affordable = static_cast<std::size_t>(
      std::min(static_cast<double>(inner.size()),
               2.0 * static_cast<double>(clean_at_each_end()) / std::max(cost_of_new_, 1e-9)));
  if (clean_at_each_end() >= 30 && affordable > 0 && ++looks_ % 3 == 0)
    return usable_[inner[((looks_ / 3) - 1) % affordable]];
  // One end may already be well known.
  const auto lead = counts_[usable_.back()].n - counts_[usable_.front()].n;
  const bool newest = std::abs(lead) > 30 ? lead < 0 : end_looks_++ % 2 == 0;
  return newest ? usable_.back() : usable_.front();
}

int VersionSearch::choose() {
  if (!any_fault()) return current_ = look_for_first_fault();
  // A new version is worth what it teaches until it has halved the range, over its cost and those trials.
  auto information = reading().information;
  for (int place = 0; place < usable() && cost_of_new_ > 0; ++place) {
    if (counts_[usable_[place]].n == 0)
      information[place] /= 1 + (information[place] * cost_of_new_ / std::numbers::ln2);
  }
  const auto best = std::ranges::max_element(information);
  // Staying on a version that is nearly as good as the best saves installs.
  const auto place = std::ranges::find(usable_, current_);
  if (place == usable_.end() || information[place - usable_.begin()] < 0.8 * *best)
    current_ = usable_[best - information.begin()];
  return current_;
}

std::optional<VersionSearch::Finding> VersionSearch::finding() const {
  if (!any_fault())
    return clean_at_each_end() >= clean_trials_needed(0.01, gamma_) ? std::optional(Finding{}) : std::nullopt;
  return reading().best.posterior < gamma_ ? std::nullopt : std::optional(likeliest());
}

VersionSearch::Finding VersionSearch::likeliest() const {
  if (!any_fault()) return {};
  const auto [first, last, posterior] = reading().best;
  std::vector<Edge> edges;
  if (first > 0) edges.push_back({usable_[first - 1], usable_[first], true});
  if (last + 1 < usable()) edges.push_back({usable_[last], usable_[last + 1], false});
  return {true, std::move(edges), posterior};
}

double VersionSearch::change_at(int version) const {
  const auto place = std::ranges::find(usable_, version);
  return place == usable_.end() || usable() < 2 || !any_fault() ? 0
                                                                : reading().change[place - usable_.begin()];
}

}  // namespace crashrate::stats
