#include "searches/reduce/reducer.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace crashrate {
namespace {

constexpr std::int64_t faults_for_a_rate = 10;

}  // namespace

double cautious_rate(stats::Count count) {
  return static_cast<double>(std::max<std::int64_t>(1, count.k)) /
         (static_cast<double>(std::max<std::int64_t>(1, count.n)) + 0.5);
}

Quota near_rate(double rate, std::int64_t faults) {
  return {std::llround(4 * static_cast<double>(faults) / rate), faults, 10};
}

Reducer::Reducer(const Editor& editor, Tester& tester, std::string original,
                 std::function<void(const std::string&)> found)
    : editor_(editor), tester_(tester), found_(std::move(found)), accepted_{std::move(original)} {}

double Reducer::recent_rate() const {
  stats::Count count;
  for (const auto& candidate : std::span(accepted_).last(std::min<std::size_t>(accepted_.size(), 5)))
    count = count + tester_.seen(candidate).faults;
  return cautious_rate(count.k < 3 ? count + tester_.seen(accepted_.front()).faults : count);
}

std::int64_t Reducer::passes() const {
  return stats::passes_needed(stats::clopper_pearson(tester_.seen(best()).faults, 0.95));
}

/// A wrong "clean" only leaves a unit in until the next round, so a quick test may miss one fault in four.
Quota Reducer::quota_for(Effort effort) const {
  const std::int64_t trials =
      effort == Effort::full ? passes() : stats::clean_trials_needed(recent_rate(), 0.75);
  if (tester_.seen(accepted_.front()).failures > 0 || usable_share_ < 1) {
    const auto more = static_cast<std::int64_t>(std::ceil(static_cast<double>(trials) / usable_share_));
    return {more, 1, more};
  }
  return {trials, 1, effort == Effort::full ? 2 : 1};
}

bool Reducer::keeps_rate(const std::string& candidate, std::int64_t faults) {
  const std::string& original = accepted_.front();
  const auto reaches = [&] {
    const Quota quota = near_rate(cautious_rate(tester_.seen(original).faults), faults);
    tester_.run({candidate}, quota);
    const stats::Count count = tester_.seen(candidate).faults;
    return count.k >= faults && count.k * quota.trials >= faults * count.n;
  };
  if (candidate == original || reaches()) return true;
  // The original's first few faults may have come early by luck.
  tester_.run({original}, near_rate(cautious_rate(tester_.seen(original).faults), faults_for_a_rate));
  return reaches();
}

/// One fault may be luck, and a wrong "faults" loses the bug.
bool Reducer::confirm(const std::string& candidate, Effort effort) {
  if (effort == Effort::full) return keeps_rate(candidate, faults_for_a_rate);
  const Quota quota{quota_for(effort).trials + stats::clean_trials_needed(recent_rate(), 0.95), 2};
  tester_.run({candidate}, quota);
  return tester_.seen(candidate).meets(quota);
}

void Reducer::accept(const std::string& candidate) {
  accepted_.push_back(candidate);
  found_(candidate);
}

bool Reducer::adopt(const std::string& candidate) {
  if (!keeps_rate(candidate, 3) || !tester_.is_borne_out(candidate)) return false;
  if (candidate != best()) accepted_.push_back(candidate);
  first_editable_ = accepted_.size() - 1;
  found_(candidate);
  return true;
}

void Reducer::step_back_while_rare(std::int64_t faults) {
  while (!keeps_rate(best(), faults) && accepted_.size() > first_editable_ + 1) {
    refused_.insert(best());
    accepted_.pop_back();
    found_(best());
  }
}

void Reducer::step_back_while_unsound() {
  if (accepted_.size() <= first_editable_ + 1) return;
  if (stands(best())) {
    found_(best());
    return;
  }
  // Soundness can come back, so this is only some step that lost it.
  std::size_t sound = first_editable_;
  for (std::size_t unsound = accepted_.size() - 1; unsound - sound > 1;) {
    const std::size_t middle = (sound + unsound) / 2;
    (stands(accepted_[middle]) ? sound : unsound) = middle;
  }
  refused_.insert(accepted_[sound + 1]);
  accepted_.resize(sound + 1);
  has_drifted_ = true;
  found_(best());
}

/// Enough to keep the tester busy, from `end` downwards. Those that are known to be clean are left out.
Reducer::Batch Reducer::next_batch(const Pass& pass, std::size_t chunk, const Quota& quota,
                                   std::size_t& end) const {
  const auto wanted =
      std::max<std::int64_t>(editor_.made_at_once(), (tester_.jobs() + quota.trials - 1) / quota.trials);
  const auto is_open = [&](const std::string& candidate) {
    const Seen seen = tester_.seen(candidate);
    return !refused_.contains(candidate) && !contains(accepted_, candidate) &&
           (seen.meets(quota) || !seen.is_settled(quota));
  };
  Batch batch;
  while (end > 0 && std::ssize(batch.candidates) < wanted) {
    std::vector<Stretch> stretches;
    for (; end > 0 && std::ssize(stretches) + std::ssize(batch.candidates) < wanted;
         end = stretches.back().first)
      stretches.push_back({end - std::min(end, chunk), end});
    const Edited edited = editor_.edit(best(), pass, stretches);
    for (std::size_t index = 0; index < edited.candidates.size(); ++index) {
      const auto& candidate = edited.candidates[index];
      if (!candidate || !is_open(*candidate)) continue;
      batch.candidates.push_back(*candidate);
      batch.stretches.push_back(stretches[index]);
    }
  }
  return batch;
}

/// It goes from the end, since what comes first seldom needs what comes later.
bool Reducer::sweep(const Pass& pass, std::size_t chunk, Effort effort) {
  bool has_gained = false;
  for (std::size_t end = editor_.edit(best(), pass, {}).units; end > 0;) {
    const Quota quota = quota_for(effort);
    const auto [candidates, tried] = next_batch(pass, chunk, quota, end);
    tester_.run(candidates, quota);
    const auto winner =
        std::ranges::find_if(candidates, [&](const auto& one) { return tester_.seen(one).meets(quota); });
    if (winner == candidates.end()) continue;
    end = tried.at(winner - candidates.begin()).first;
    if (const std::string& candidate = *winner;
        confirm(candidate, effort) && (!has_drifted_ || tester_.is_sound(candidate))) {
      accept(candidate);
      has_gained = true;
      end = std::min(end, editor_.edit(best(), pass, {}).units);
    }
  }
  return has_gained;
}

bool Reducer::take_quick_round() {
  bool has_gained = false;
  for (const Pass& pass : editor_.passes()) {
    const auto units = [&] { return editor_.edit(best(), pass, {}).units; };
    std::size_t chunk = pass.in_chunks ? units() : std::min<std::size_t>(units(), 1);
    for (; chunk > 0; chunk = chunk == 1 ? 0 : (std::min(chunk, units()) + 1) / 2) {
      if (!sweep(pass, chunk, Effort::quick)) continue;
      has_gained = true;
      step_back_while_rare(3);
      if (tester_.is_due_for_check()) step_back_while_unsound();
    }
  }
  return has_gained;
}

void Reducer::minimize() {
  for (bool has_changed = true; has_changed;) {
    while (take_quick_round()) {
    }
    const std::size_t steps = accepted_.size();
    step_back_while_unsound();
    tester_.run({best()}, near_rate(recent_rate(), faults_for_a_rate));
    // The original may fault far more often than its first few trials have said.
    const stats::Count original = tester_.seen(accepted_.front()).faults;
    if (4 * cautious_rate(tester_.seen(best()).faults) < stats::clopper_pearson(original, 0.99).upper)
      tester_.run({accepted_.front()}, near_rate(cautious_rate(original), faults_for_a_rate));
    step_back_while_rare(faults_for_a_rate);
    has_changed = accepted_.size() != steps;
    for (const Pass& pass : editor_.passes())
      has_changed = has_changed || (pass.removes && sweep(pass, 1, Effort::full));
  }
}

bool Reducer::trim() {
  bool has_gained = false;
  for (const Pass& pass : editor_.passes()) has_gained |= pass.removes && sweep(pass, 1, Effort::quick);
  return has_gained;
}

Shows Reducer::test(const std::string& candidate) {
  constexpr std::int64_t patience = 10;
  for (std::int64_t before = -1;;) {
    const Seen seen = tester_.seen(candidate);
    const std::int64_t set_aside = seen.failures + seen.other_crashes;
    const std::int64_t usable = seen.faults.n - set_aside;
    if (seen.faults.k > 0) return Shows::fault;
    if (usable >= passes()) {
      usable_share_ =
          std::min(usable_share_, static_cast<double>(usable) / static_cast<double>(seen.faults.n));
      return Shows::no_fault;
    }
    if (std::exchange(before, seen.faults.n) == seen.faults.n || set_aside >= patience * (usable + 1))
      return Shows::nothing;
    tester_.run({candidate}, {set_aside + passes(), 1, patience});
  }
}

}  // namespace crashrate
