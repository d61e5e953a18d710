#include "searches/bisect/bisect_policy.h"

namespace crashrate {

BisectPolicy::BisectPolicy(std::vector<VersionRow>& rows, double gamma, std::int64_t cap)
    : rows_(rows),
      gamma_(gamma),
      cap_(cap),
      versions_(rows.size()),
      counts_(rows.size()),
      search_(static_cast<int>(rows.size()), gamma) {}

std::optional<int> BisectPolicy::next() {
  update_probabilities();
  if (is_over() || is_at_cap() || !versions_[wanted()].ready) return std::nullopt;
  ++started_;
  return rows_[*std::exchange(wanted_, std::nullopt)].arm;
}

void BisectPolicy::observe(const Observation& trial) {
  const auto version =
      static_cast<int>(std::ranges::find(rows_, trial.arm, &VersionRow::arm) - rows_.begin());
  counts_.at(version).add(trial);
  if (versions_[version].needs_check && target_.judge(trial) != Shows::nothing)
    versions_[version].ready = false;
  if (trial.shows == Shows::fault && !std::exchange(seen_fault_, true)) {
    for (int other = 0; other < std::ssize(rows_); ++other) {
      for (const auto& stored : std::exchange(versions_[other].stored, {})) add_stored(other, stored);
    }
  }
  update(version);
}

int BisectPolicy::wanted() {
  if (!wanted_ || !rows_[*wanted_].set_aside.empty()) wanted_ = search_.choose();
  return *wanted_;
}

void BisectPolicy::set_ready(int version, bool ready, bool needs_check) {
  versions_[version].ready = ready;
  versions_[version].needs_check = needs_check && rows_[version].trials == rows_[version].earlier;
}

void BisectPolicy::set_aside(int version, const std::string& why) {
  versions_[version].obstacle = why;
  update(version);
}

void BisectPolicy::add_known(int version, const Known& known) {
  counts_[version].add_earlier({.shows = Shows::fault}, known.faults);
  counts_[version].add_earlier({.shows = Shows::no_fault}, known.trials - known.faults);
  update(version);
}

void BisectPolicy::add_stored(int version, const Observation& trial) {
  if (seen_fault_) {
    counts_[version].add_earlier(trial, 1);
    update(version);
  } else {
    versions_[version].stored.push_back(trial);
  }
}

void BisectPolicy::update(int version) {
  VersionRow& row = rows_[version];
  const stats::Count count = counts_[version].count(target_);
  std::tie(row.faults, row.trials, row.earlier) = std::tuple(count.k, count.n, counts_[version].earlier());
  search_.set(version, count);
  if (!row.set_aside.empty()) return;
  row.set_aside = versions_[version].obstacle;
  if (row.set_aside.empty() && counts_[version].is_unusable(target_))
    row.set_aside = "its trials neither passed nor were the fault";
  if (!row.set_aside.empty()) search_.drop(version);
}

void BisectPolicy::update_probabilities() {
  for (int version = 0; auto& row : rows_) row.change_here = search_.change_at(version++);
}

std::optional<stats::VersionSearch::Finding> BisectPolicy::finding() {
  update_probabilities();
  return search_.usable() < 2 ? std::nullopt : search_.finding();
}

bool BisectPolicy::follow_one_fault(bool has_match) {
  const bool hidden = std::ranges::any_of(counts_, [&](const VersionCounts& one) {
    return one.is_unusable(target_) && one.other_faults(target_).k > 0;
  });
  const auto differing = has_match ? std::nullopt : ends_that_fault_differently(rows_, counts_);
  if (!hidden && !differing) return false;
  target_.tells_faults_apart = true;
  if (differing) {
    const auto signatures = counts_[differing->first].signatures();
    target_.signature =
        std::ranges::max_element(signatures, {}, [](const auto& entry) { return entry.second; })->first;
  }
  search_ = stats::VersionSearch(static_cast<int>(rows_.size()), gamma_);
  wanted_.reset();
  for (int version = 0; version < std::ssize(rows_); ++version) {
    rows_[version].set_aside.clear();
    update(version);
  }
  return true;
}

bool BisectPolicy::is_replaced(const Edge& edge) const {
  const auto rate = [](stats::Count count) {
    return static_cast<double>(count.k) / static_cast<double>(std::max<std::int64_t>(1, count.n));
  };
  const VersionCounts& faulting = counts_[edge.rises ? edge.after : edge.before];
  const double others = rate(counts_[edge.rises ? edge.before : edge.after].other_faults(target_));
  return others > 2 * rate(faulting.other_faults(target_)) && others >= rate(faulting.count(target_)) / 5;
}

}  // namespace crashrate
