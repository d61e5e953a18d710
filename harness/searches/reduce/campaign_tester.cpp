#include "searches/reduce/campaign_tester.h"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <cmath>

#include "report/refusals.h"
#include "searches/reduce/reduction.h"
#include "searches/run/run_cases.h"
#include "searches/untraced.h"

namespace crashrate {
namespace {

/// Settles arms in their order, until one meets the quota.
class FirstToFault final : public Policy {
 public:
  struct Entry {
    int arm;
    Seen* seen;
    std::int64_t started;
  };

  FirstToFault(std::vector<Entry> entries, Quota quota, std::function<void(const Observation&, Seen&)> count)
      : entries_(std::move(entries)), quota_(quota), count_(std::move(count)) {}

  std::optional<int> next() override {
    const auto open = std::ranges::find_if(entries_, [&](const Entry& one) {
      return !one.seen->is_settled(quota_) && one.started < quota_.trials;
    });
    if (open == entries_.end()) return std::nullopt;
    ++open->started;
    return open->arm;
  }

  void observe(const Observation& trial) override {
    count_(trial, *std::ranges::find(entries_, trial.arm, &Entry::arm)->seen);
  }

  bool decided() const override {
    return std::ranges::any_of(entries_, [&](const Entry& one) { return one.seen->meets(quota_); }) ||
           std::ranges::all_of(entries_, [&](const Entry& one) { return one.seen->is_settled(quota_); });
  }

 private:
  std::vector<Entry> entries_;
  Quota quota_;
  std::function<void(const Observation&, Seen&)> count_;
};

}  // namespace

FencedOut::FencedOut(const Arm& original, std::string_view what_it_does)
    : Inconclusive("behind the fence, the original {}. {}", what_it_does,
                   boost::trim_right_copy_if(join(refusal_sentences(original.details.refusals), " "),
                                             boost::is_any_of("."))),
      lacks_overlay(original.conditions.fence == name_of(FenceKind::namespaces) &&
                    std::ranges::count(original.details.refusals, Refusal::Kind::write, &Refusal::kind) > 0) {
}

CampaignTester::CampaignTester(Campaign& campaign, Reducible& reducible, std::optional<std::int64_t> cap)
    : campaign_(campaign), reducible_(reducible) {
  learn_fault(cap);
  if (reducible.lists_candidates()) return;
  RunCases record;
  record.finished = true;  // Only its own run can take it further.
  stage_.emplace(campaign.stage("candidates", record.stored()));
}

void CampaignTester::learn_fault(std::optional<std::int64_t> cap) {
  Case spec = reducible_.case_for(reducible_.original());
  spec.fence.fills_caches = true;
  const int arm = original_ = campaign_.add_arm(spec);
  if (!campaign_.is_prepared(arm))
    throw Inconclusive("the case with the fault cannot run: {}", campaign_.run().arms[arm].reason);

  Sampling sample(arm, cap.value_or(usual_baseline_cap), [&](const Sampling& so_far) {
    return commonest_fault(so_far.trials, spec, false).trials >= 3;
  });
  sample.is_harmless = [&](const Observation& trial) { return reducible_.is_harmless(trial); };
  campaign_.drive(sample, jobs());
  campaign_.stop_arm(arm, sample.decided() ? Stop::adaptive : Stop::time_budget);
  if (!sample.decided()) throw OutOfTime();
  fault_ = commonest_fault(sample.trials, spec, false);
  if (!original().details.refusals.empty()) {
    const auto has_hung = [&](const Observation& trial) {
      return fault_.shows_in(trial) && trial.outcome == Outcome::hung;
    };
    if (sample.limit.is_reached() || fault_.trials == 0) throw FencedOut(original(), "does not show the bug");
    if (fault_.match && std::ranges::any_of(sample.trials, has_hung))
      throw FencedOut(original(), "hangs, and may only be waiting for what it was refused");
  }
  if (sample.limit.is_reached()) throw Inconclusive("trial after trial neither passed nor was the fault");
  if (fault_.trials == 0) {
    if (!cap) require_clean_untraced(campaign_, arm);
    throw TooFewTrials("there was no fault to follow in {}", counted(sample.limit.usable(), "trial"));
  }
  if (fault_.trials == 1 && sample.trials.size() > 1)
    throw TooFewTrials("one fault in {} trials leaves the rate too uncertain to call any part clean",
                       sample.trials.size());

  Record& record = records_[reducible_.original()] = {&campaign_, arm};
  Seconds longest{};
  Seconds total{};
  for (const auto& trial : sample.trials) {
    count(trial, record.seen);
    if (fault_.shows_in(trial)) faulting_.push_back(record.seen.faults.n);
    if (trial.outcome != Outcome::hung) longest = std::max(longest, trial.duration);
    total += trial.duration;
  }
  // A candidate that has lost the end of a loop must not take the whole timeout.
  const Seconds ample(std::ceil(1 + (3 * longest.count())));
  timeout_ = longest > Seconds{} ? std::min(ample, spec.options.timeout) : spec.options.timeout;
  reserve_ = std::min(campaign_.time_left() / 3, Seconds(40 * total / sample.trials.size() / jobs()));
}

void CampaignTester::count(const Observation& trial, Seen& seen) const {
  const bool is_the_fault = fault_.shows_in(trial);
  seen.faults = seen.faults + stats::Count{is_the_fault ? 1 : 0, 1};
  if (is_the_fault || trial.shows == Shows::no_fault || reducible_.is_harmless(trial)) return;
  ++(trial.outcome == Outcome::crashed ? seen.other_crashes : seen.failures);
}

CampaignTester::Record& CampaignTester::prepared(const std::string& candidate) {
  Record& record = records_[candidate];
  Case spec = fault_.looking_for_it(reducible_.case_for(candidate));
  if (record.campaign != nullptr) return record;
  spec.options.timeout = timeout_;
  spec.after_fault = {.repeat_device_faults = spec.after_fault.repeat_device_faults};
  // Where the fault follows from the seed, seeds that do not show it would fail every quick test.
  spec.schedule.seed = spec.schedule.seed.value_or(0) + (std::ssize(records_) * 1009);
  record.campaign = stage_ ? &*stage_ : &campaign_;
  record.arm = record.campaign->add_arm(spec);
  if (!record.campaign->is_prepared(record.arm)) record.seen = {{0, most_trials}, most_trials};
  return record;
}

void CampaignTester::run(const Words& candidates, const Quota& quota) {
  std::vector<FirstToFault::Entry> entries;
  Campaign* campaign = nullptr;
  for (const auto& candidate : candidates) {
    if (seen(candidate).meets(quota)) break;
    if (seen(candidate).is_settled(quota)) continue;
    Record& record = prepared(candidate);
    campaign = record.campaign;
    if (campaign->is_prepared(record.arm) &&
        std::ranges::count(entries, record.arm, &FirstToFault::Entry::arm) == 0)
      entries.push_back({record.arm, &record.seen, record.seen.faults.n});
  }
  if (entries.empty()) return;
  FirstToFault policy(entries, quota, std::bind_front(&CampaignTester::count, this));
  campaign->drive(policy, jobs(), {.budget = campaign_.time_left() - reserve_});
  for (const auto& entry : entries) campaign->stop_arm(entry.arm, Stop::adaptive);
  reducible_.clear_away();
  if (!policy.decided()) throw OutOfTime();
}

Seen CampaignTester::seen(const std::string& candidate) const {
  const auto found = records_.find(candidate);
  return found == records_.end() ? Seen{} : found->second.seen;
}

std::vector<Refusal> CampaignTester::refusals() const {
  return fault_.match ? original().details.refusals : std::vector<Refusal>{};
}

std::vector<TrialRecord> CampaignTester::faulting_trials() const {
  std::vector<TrialRecord> trials;
  trials.reserve(faulting_.size());
  for (const auto number : faulting_)
    trials.push_back(campaign_.store().load_trial(campaign_.stored(), original_, number).value());
  return trials;
}

}  // namespace crashrate
