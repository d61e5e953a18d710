#include "searches/reduce/campaign_tester.h"

#include <algorithm>
#include <cmath>

#include "explain/bug.h"
#include "explain/usual_output.h"
#include "model/provocation.h"
#include "model/serial.h"
#include "os/files.h"
#include "report/phrases.h"
#include "searches/reduce/reduction.h"
#include "searches/run/run_cases.h"
#include "searches/untraced.h"
#include "shipped/shipped.h"

namespace crashrate {
namespace {

/// Runs one arm, and keeps its trials, until `is_enough` holds at a fault or `cap` of them are usable.
class Sampling final : public Policy {
 public:
  Sampling(int arm, std::int64_t cap) : arm_(arm), cap_(cap) {}

  std::optional<int> next() override {
    if (started_ >= cap_ + limit.set_aside()) return std::nullopt;
    ++started_;
    return arm_;
  }

  void observe(const Observation& trial) override {
    limit.add(trial.shows != Shows::nothing || is_harmless(trial));
    trials.push_back(trial);
    enough_ = trial.shows == Shows::fault && is_enough();
  }

  bool decided() const override { return enough_ || limit.usable() == cap_ || limit.is_reached(); }

  std::function<bool(const Observation&)> is_harmless;
  std::function<bool()> is_enough;
  SetAsideLimit limit;
  std::vector<Observation> trials;

 private:
  int arm_;
  std::int64_t cap_;
  std::int64_t started_ = 0;
  bool enough_ = false;
};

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
                   join(refusal_phrases(original.details.refusals), ". ")),
      lacks_overlay(original.conditions.fence == name_of(FenceKind::namespaces) &&
                    contains(original.details.refusals, Refusal::Kind::write, &Refusal::kind)) {}

CampaignTester::CampaignTester(Campaign& campaign, Reducible& reducible, std::optional<std::int64_t> cap,
                               DiskBudget* installs)
    : campaign_(campaign), reducible_(reducible), installs_(installs) {
  learn_fault(cap);
  if (!reducible.lists_candidates()) open_stage("candidates");
}

CampaignTester::CampaignTester(const CampaignTester& plain, Shortcut shortcut)
    : campaign_(plain.campaign_),
      reducible_(plain.reducible_),
      installs_(nullptr),
      shortcut_(shortcut),
      original_(plain.original_),
      bug_(plain.bug_),
      needs_lever_(plain.needs_lever_),
      timeout_(plain.timeout_),
      reserve_(plain.reserve_) {
  open_stage(fmt::format("{}-{}", shortcut.is_warm ? "warm" : "candidates", slots()));
}

void CampaignTester::open_stage(const std::string& name) {
  RunCases record;
  record.finished = true;  // Only its own run can take it further.
  stage_.emplace(campaign_.stage(name, record.stored()));
  stage_->skip_what_does_not_compile();
  stage_->keep_slots();
}

Footprint CampaignTester::footprint() const {
  const auto bytes = os::try_read_file(footprint_file());
  return bytes ? from_wire<Footprint>(*bytes) : Footprint{};
}

Seconds CampaignTester::time_taken() const {
  Seconds time{};
  for (const auto& [candidate, record] : records_) time += record.seen.time;
  return time;
}

int CampaignTester::add_candidate(Campaign& campaign, Case spec) const {
  if (shortcut_.jobs > 0) {
    spec.options.jobs = shortcut_.jobs;
    // Each must see the GPUs that the original saw.
    spec.schedule.spread = false;
    // Otherwise each one's idle threads would spin on the processors that the others need.
    spec.work.env.try_emplace("OMP_WAIT_POLICY", "PASSIVE");
  }
  if (!shortcut_.is_warm) return campaign.add_arm(spec);
  spec.fence.kind = FenceKind::landlock;
  return campaign.add_arm(spec, [&](Prepared& prepared) {
    prepared.conditions.warm = true;
    prepared.launch.warm = {shipped_root() / "harness/python/warm_host.py", footprint_file()};
    // These are settled once, when a process starts.
    prepared.launch.chooses_hash_seed = false;
    prepared.launch.recorder.clear();
  });
}

bool CampaignTester::shows_fault(const Observation& trial) const {
  const auto is_it = [&](const Group& group) {
    // With no lever to cause it, a line that the original never prints could be wrong for any reason.
    const auto& line = group.ending.wrong_line;
    const auto& usual = original().details.usual_output;
    if (line && usual && original().spec.options.provoke.empty() && !line->usual.empty() &&
        !is_among(line->usual, *usual))
      return false;
    return !bug_ || is_bug(group.ending.bug, *bug_);
  };
  return trial.shows == Shows::fault && std::ranges::any_of(trial.groups, is_it);
}

/// Returns how many of the trials show it.
std::int64_t CampaignTester::follow_commonest_bug(const std::vector<Observation>& trials) {
  std::vector<Group> groups;
  for (const auto& trial : trials) std::ranges::copy(trial.groups, std::back_inserter(groups));
  if (original().spec.counting.match.empty()) bug_ = commonest_bug(groups, installs_ != nullptr);
  std::map<std::string, std::int64_t> signatures;
  for (const auto& [role, count, first, ending, bug, bug_count] : groups) {
    if (bug_ && role == Role::fault && is_bug(ending.bug, *bug_) &&
        ++signatures[ending.signature] > signatures[signature_])
      signature_ = ending.signature;
  }
  return std::ranges::count_if(trials, std::bind_front(&CampaignTester::shows_fault, this));
}

void CampaignTester::name_fault(Reduction& answer) const {
  answer.bug = bug_ ? bug_->value : "";
  answer.signature = signature_;
}

Case CampaignTester::looking_for_fault(Case spec) const {
  if (bug_) spec.counting.match = {*bug_};
  return spec;
}

int CampaignTester::add_original() {
  Case spec = reducible_.case_for(reducible_.original());
  spec.fence.fills_caches = spec.fence.is_up;
  const int arm = campaign_.add_arm(spec, [&](Prepared& prepared) {
    if (!reducible_.lists_candidates() && installs_ == nullptr) prepared.launch.footprint = footprint_file();
  });
  if (!campaign_.is_prepared(arm))
    throw Inconclusive("the case with the fault cannot run: {}", campaign_.run().arms[arm].reason);
  return arm;
}

void CampaignTester::learn_fault(std::optional<std::int64_t> cap) {
  const int arm = original_ = add_original();
  Sampling sample(arm, cap.value_or(usual_baseline_cap));
  sample.is_enough = [&] { return follow_commonest_bug(sample.trials) >= 3; };
  sample.is_harmless = [&](const Observation& trial) { return is_harmless(trial); };
  campaign_.drive(sample, slots());
  campaign_.stop_arm(arm, sample.decided() ? Stop::adaptive : Stop::time_budget);
  if (!sample.decided()) throw OutOfTime();
  const std::int64_t faults = follow_commonest_bug(sample.trials);
  if (!original().details.refusals.empty()) {
    const auto has_hung = [&](const Observation& trial) {
      return shows_fault(trial) && trial.outcome == Outcome::hung;
    };
    if (sample.limit.is_reached() || faults == 0) throw FencedOut(original(), "does not show the bug");
    if (bug_ && std::ranges::any_of(sample.trials, has_hung))
      throw FencedOut(original(), "hangs, and may only be waiting for what it was refused");
  }
  if (sample.limit.is_reached())
    throw Inconclusive("trial after trial neither passed nor was the fault: {}",
                       other_ending(campaign_.stored_run().arms.at(arm)));
  if (faults == 0) {
    if (!cap) require_clean_untraced(campaign_, arm);
    throw TooFewTrials("there was no fault to follow in {}", counted(sample.limit.usable(), "trial"));
  }
  if (faults == 1 && sample.trials.size() > 1)
    throw TooFewTrials("one fault in {} trials leaves the rate too uncertain to call any part clean",
                       sample.trials.size());

  const Case& spec = original().spec;
  Record& record = records_[reducible_.original()] = {&campaign_, arm};
  Seconds longest{};
  Seconds total{};
  for (const auto& trial : sample.trials) {
    count(campaign_, trial, record.seen);
    needs_lever_ |=
        shows_fault(trial) && trial.outcome == Outcome::failed && acts_on_gpu(spec.options.provoke);
    if (shows_fault(trial)) faulting_.push_back(record.seen.faults.n);
    if (trial.outcome != Outcome::hung) longest = std::max(longest, trial.duration);
    total += trial.duration;
  }
  // A candidate that has lost the end of a loop must not take the whole timeout. Another build may be slower.
  const Seconds ample(std::ceil(1 + (3 * longest.count())));
  timeout_ = longest > Seconds{} && installs_ == nullptr ? std::min(ample, spec.options.timeout)
                                                         : spec.options.timeout;
  reserve_ = std::min(campaign_.time_left() / 3, Seconds(40 * total / sample.trials.size() / slots()));
}

void CampaignTester::count(Campaign& campaign, const Observation& trial, Seen& seen) const {
  const auto with_stacks = [&] {
    return campaign.store()
        .load_trial(campaign.stored(), trial.arm, trial.groups.front().first_trial)
        .value()
        .ending;
  };
  const bool is_the_fault = shows_fault(trial) && reducible_.is_same_fault(with_stacks);
  seen.faults = seen.faults + stats::Count{is_the_fault ? 1 : 0, 1};
  seen.time += trial.duration / slots();
  if (is_the_fault || trial.shows == Shows::no_fault || is_harmless(trial)) return;
  ++(trial.outcome == Outcome::crashed ? seen.other_crashes : seen.failures);
}

CampaignTester::Record& CampaignTester::prepared(const std::string& candidate) {
  Record& record = records_[candidate];
  Case spec = looking_for_fault(reducible_.case_for(candidate));
  const bool is_new = record.campaign == nullptr;
  if (is_new) {
    spec.options.timeout = timeout_;
    spec.after_fault = {.repeat_device_faults = spec.after_fault.repeat_device_faults};
    // Where the fault follows from the seed, seeds that do not show it would fail every quick test.
    spec.schedule.seed = spec.schedule.seed.value_or(0) + (std::ssize(records_) * 1009);
    record.campaign = stage_ ? &*stage_ : &campaign_;
    record.arm = installs_ == nullptr ? add_candidate(*record.campaign, spec) : campaign_.place_for(spec);
  }
  if (installs_ != nullptr) installs_->prepare_alone(record.arm);
  if (is_new && needs_lever_ && record.campaign->is_prepared(record.arm)) {
    Launch plain = record.campaign->launch_of(record.arm);
    plain.options.provoke = plain.provoker = "";
    if (record.campaign->run_aside(record.arm, 1, plain).ending.outcome != Outcome::passed)
      record.seen = {{0, most_trials}, most_trials};
  }
  if (!record.campaign->is_prepared(record.arm)) record.seen = {{0, most_trials}, most_trials};
  return record;
}

void CampaignTester::run(const Strings& candidates, const Quota& quota) {
  std::vector<FirstToFault::Entry> entries;
  Campaign* campaign = nullptr;
  std::vector<Case> unbuilt;
  for (const auto& candidate : reducible_.made_at_once() > 1 ? candidates : Strings{}) {
    if (!records_.contains(candidate)) unbuilt.push_back(reducible_.case_for(candidate));
  }
  campaign_.world().compile_ahead(unbuilt);
  for (const auto& candidate : candidates) {
    if (seen(candidate).meets(quota)) break;
    if (seen(candidate).is_settled(quota)) continue;
    Record& record = prepared(candidate);
    campaign = record.campaign;
    if (campaign->is_prepared(record.arm) && !record.seen.is_settled(quota) &&
        !contains(entries, record.arm, &FirstToFault::Entry::arm))
      entries.push_back({record.arm, &record.seen, record.seen.faults.n});
  }
  if (entries.empty()) return;
  FirstToFault policy(entries, quota, std::bind_front(&CampaignTester::count, this, std::ref(*campaign)));
  campaign->drive(policy, slots(), {.budget = campaign_.time_left() - reserve_});
  for (const auto& entry : entries) campaign->stop_arm(entry.arm, Stop::adaptive);
  reducible_.clear_away();
  if (!policy.decided()) throw OutOfTime();
}

Seen CampaignTester::seen(const std::string& candidate) const {
  const auto found = records_.find(candidate);
  return found == records_.end() ? Seen{} : found->second.seen;
}

std::string CampaignTester::failure_of(const std::string& candidate) const {
  const auto record = records_.find(candidate);
  if (record == records_.end() || record->second.campaign == nullptr) return "";
  const Arm arm = record->second.campaign->stored_run().arms.at(record->second.arm);
  const auto harmless = [&](const Group& group) { return reducible_.is_harmless(group.ending); };
  return arm.reason + (std::ranges::all_of(arm.groups, harmless) ? "" : other_ending(arm));
}

std::vector<Refusal> CampaignTester::refusals() const {
  return bug_ ? original().details.refusals : std::vector<Refusal>{};
}

std::vector<TrialRecord> CampaignTester::faulting_trials() const {
  std::vector<TrialRecord> trials;
  trials.reserve(faulting_.size());
  for (const auto number : faulting_)
    trials.push_back(campaign_.store().load_trial(campaign_.stored(), original_, number).value());
  return trials;
}

}  // namespace crashrate
