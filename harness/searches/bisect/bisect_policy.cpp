#include "searches/bisect/bisect_policy.h"

namespace crashrate {

BisectPolicy::BisectPolicy(const BisectPlan& plan, double alpha, Bisection& result)
    : rows_(result.versions),
      options_(plan.bisect),
      cap_(plan.cap.value_or(BisectOptions::usual_cap)),
      versions_(rows_.size()),
      counts_(rows_.size()),
      search_(static_cast<int>(rows_.size()), options_.gamma),
      checks_(result.checks, alpha),
      random_(plan.cases.at(0).schedule.seed.value_or(0)) {}

bool BisectPolicy::is_over() const {
  return search_.usable() < 2 ||
         (search_.finding() && !edge_to_check() && started_ >= options_.fewest_trials);
}

std::optional<Edge> BisectPolicy::edge_to_check() const {
  if (search_.usable() < 2) return std::nullopt;
  // The pairs are evidence for the posterior too, so a check that begins early does much of the search's
  // work.
  constexpr double worth_checking = 0.8;
  const auto likeliest = search_.likeliest();
  if (likeliest.posterior < std::min(worth_checking, gamma_)) return std::nullopt;
  const auto edge = unconfirmed(likeliest.edges);
  return edge && !has_failed(*edge) ? edge : std::nullopt;
}

/// Its pairs have had room for over three times the faults that confirming takes, at the rate that is
/// claimed.
bool BisectPolicy::has_failed(const Edge& edge) const {
  const BoundaryCheck* check = check_of(edge);
  const VersionRow& faulting = rows_[edge.rises ? edge.after : edge.before];
  return check != nullptr && check->pairing.pairs >= PairedPolicy::usual_cap &&
         check->pairing.pairs * std::max<std::int64_t>(1, faulting.faults) >= 25 * faulting.trials;
}

void BisectPolicy::plan_trials() {
  if (std::ranges::any_of(planned_,
                          [&](const Planned& trial) { return !rows_[trial.version].set_aside.empty(); }))
    planned_.clear();
  if (!planned_.empty()) return;
  if (const auto edge = edge_to_check()) {
    const int check = checks_.begin(*edge, target_.tells_faults_apart);
    const bool swapped = random_() % 2 == 0;
    planned_ = {{swapped ? edge->after : edge->before, check},
                {swapped ? edge->before : edge->after, check, true}};
  } else {
    planned_ = {{search_.choose()}};
  }
}

int BisectPolicy::wanted() {
  plan_trials();
  // Nothing is installed between the halves of a pair.
  return (versions_[planned_.front().version].ready ? planned_.back() : planned_.front()).version;
}

int BisectPolicy::partner_of(int version) const {
  const auto other =
      std::ranges::find_if(planned_, [&](const Planned& trial) { return trial.version != version; });
  return other == planned_.end() ? -1 : other->version;
}

std::optional<int> BisectPolicy::next() {
  update_probabilities();
  if (is_over() || is_at_cap() || !versions_[wanted()].ready) return std::nullopt;
  ++started_;
  under_way_.push_back(planned_.front());
  planned_.pop_front();
  return rows_[under_way_.back().version].arm;
}

void BisectPolicy::observe(const Observation& trial) {
  const auto version =
      static_cast<int>(std::ranges::find(rows_, trial.arm, &VersionRow::arm) - rows_.begin());
  counts_.at(version).add(trial);
  // A trial from before the run was resumed is not under way.
  if (!under_way_.empty()) {
    const Planned done = under_way_.front();
    under_way_.pop_front();
    const Shows shows = target_.judge(trial);
    if (done.ends_pair)
      checks_.add_pair(done.check, version, shows, first_of_pair_, come_in_streaks(counts_));
    first_of_pair_ = shows;
  }
  if (versions_[version].needs_check && target_.judge(trial) != Shows::nothing)
    versions_[version].ready = false;
  if (trial.shows == Shows::fault && !std::exchange(seen_fault_, true)) {
    for (int other = 0; other < std::ssize(rows_); ++other) {
      for (const auto& stored : std::exchange(versions_[other].stored, {})) add_stored(other, stored);
    }
  }
  update(version);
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
  row.others = counts_[version].other_faults(target_).k;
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
  if (differing) target_.bug = counts_[differing->first].commonest_bug();
  for (auto& row : rows_) row.set_aside.clear();
  restart();
  return true;
}

void BisectPolicy::follow_line(const std::vector<int>& line, double gamma) {
  for (auto& row : rows_) row.off_line = true;
  for (const int version : line) rows_.at(version).off_line = false;
  gamma_ = gamma;
  restart();
}

void BisectPolicy::restart() {
  std::vector<int> line;
  for (int version = 0; version < std::ssize(rows_); ++version) {
    if (!rows_[version].off_line && rows_[version].set_aside.empty()) line.push_back(version);
  }
  search_ = stats::VersionSearch(static_cast<int>(rows_.size()), line, gamma_);
  search_.set_cost_of_new(cost_of_new_);
  planned_.clear();
  for (int version = 0; version < std::ssize(rows_); ++version) update(version);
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
