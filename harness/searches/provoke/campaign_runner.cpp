#include "searches/provoke/campaign_runner.h"

#include <cmath>
#include <set>

#include "explain/bug.h"
#include "explain/frames.h"
#include "searches/run/policies.h"
#include "searches/search.h"

namespace crashrate {
namespace {

/// A number of trials of one arm, all of which it keeps.
class Turn final : public Policy {
 public:
  Turn(int arm, std::int64_t trials) : repeat_(arm, trials) {}

  std::optional<int> next() override { return repeat_.next(); }
  void observe(const Observation& trial) override {
    repeat_.observe(trial);
    seen.push_back(trial);
  }
  bool decided() const override { return repeat_.decided(); }

  std::vector<Observation> seen;

 private:
  RepeatPolicy repeat_;
};

/// The library that the faulting thread was in, and the calls in it that it was in the middle of.
Strings aims_from(const Ending& ending, bool with_offsets) {
  static const Pattern usable("^[A-Za-z0-9_-][A-Za-z0-9_.-]{0,79}");
  const Thread* culprit = culprit_of(ending);
  const auto own = culprit == nullptr ? std::vector<Frame>{} : own_frames(culprit->frames);
  const auto name_of_file = [](const Frame& frame) {
    const std::string name = module_of(frame);
    return usable.search(name.substr(0, name.find('.'))).value_or(Strings{""}).front();
  };
  if (own.empty() || name_of_file(own.front()).empty()) return {};
  Strings aims{name_of_file(own.front())};
  // The first frame's place may be the faulting instruction, which no stack holds as a return address.
  for (const std::size_t depth : {1, 3}) {
    if (with_offsets && depth < own.size() && !name_of_file(own[depth]).empty())
      add_to(aims, "{}+{:#x}", name_of_file(own[depth]), own[depth].offset);
  }
  return aims;
}

}  // namespace

CampaignRunner::CampaignRunner(Campaign& campaign, std::vector<Case> targets, Seconds budget,
                               std::optional<std::int64_t> cap)
    : campaign_(campaign), targets_(std::move(targets)), budget_(budget), cap_(cap) {}

Case CampaignRunner::case_for(const Candidate& candidate) const {
  Case spec = targets_.at(candidate.target);
  spec.name = label(spec);
  spec.variant = candidate.recipe.empty() ? "no lever" : candidate.recipe;
  spec.options.provoke = candidate.recipe;
  spec.schedule = {.searched = true, .seed = spec.schedule.seed, .spread = spec.schedule.spread};
  spec.counting.expect = Expect::clean;
  // A program that checks its own results fails where a lever on the GPU makes them wrong.
  if (const auto plain = records_.find({candidate.target, ""});
      acts_on_gpu(candidate.recipe) && spec.counting.match.empty() && plain != records_.end() &&
      plain->second.longest_pass > Seconds{}) {
    for (const Outcome outcome :
         {Outcome::crashed, Outcome::gpu_fault, Outcome::hung, Outcome::wrong_result, Outcome::failed})
      spec.counting.match.push_back({MatchKind::outcome, std::string(name_of(outcome))});
  }
  if (const auto timeout = timeouts_.find(candidate.target);
      timeout != timeouts_.end() && !candidate.recipe.empty())
    spec.options.timeout = timeout->second;
  return spec;
}

void CampaignRunner::run(const Candidate& candidate, Seconds length) {
  const bool is_new = !records_.contains(candidate);
  Record& record = records_[candidate];
  if (is_new) record.arm = campaign_.add_arm(case_for(candidate));
  const Arm& arm = campaign_.run().arms.at(record.arm);
  if (arm.stop == Stop::skipped) {
    if (targets_.size() == 1) throw Inconclusive("it cannot run here: {}", arm.reason);
    record.trials += 4;
    record.time += length;
    return;
  }
  if (is_new && candidate.recipe.empty()) recall_earlier_fault(record.arm);

  const int jobs = arm.conditions.options.jobs;
  const double each =
      record.trials == 0 ? length.count() : record.time.count() / static_cast<double>(record.trials);
  // No turn may take more than a small part of a cap on the trials.
  const std::int64_t most_rounds = std::clamp<std::int64_t>(cap_.value_or(most_trials) / 100 / jobs, 1, 50);
  const std::int64_t trials =
      jobs * std::clamp<std::int64_t>(std::llround(length.count() / each / jobs), 1, most_rounds);
  if (!clock_) clock_.emplace();
  Turn turn(record.arm, trials);
  campaign_.drive(turn, jobs);
  campaign_.stop_arm(record.arm, Stop::adaptive);

  Seconds total{};
  Seconds longest{};
  for (const auto& trial : turn.seen) {
    total += trial.duration;
    longest = std::max(longest, trial.duration);
    if (trial.outcome == Outcome::passed) record.longest_pass = std::max(record.longest_pass, trial.duration);
    record.usable += trial.shows == Shows::nothing ? 0 : 1;
    const auto fault = std::ranges::find(trial.groups, Role::fault, &Group::role);
    if (fault == trial.groups.end()) continue;
    record.faults.push_back(fault->ending.bug);
    note_fault(candidate, *fault);
  }
  record.trials += std::ssize(turn.seen);
  record.time += total / jobs;
  // The slots that finish first wait for the last.
  waiting_ += std::max(Seconds{}, longest - (total / jobs));
  if (cuts_timeouts_ && is_new && candidate.recipe.empty() && record.longest_pass > Seconds{}) {
    // One hang must not take the whole budget.
    const Seconds ample(std::ceil(std::max(3.0, 5 * record.longest_pass.count())));
    timeouts_[candidate.target] = std::min(ample, arm.spec.options.timeout);
  }
}

void CampaignRunner::note_fault(const Candidate& candidate, const Group& fault) {
  const bool is_plain = candidate.recipe.empty();
  if (followed_ && (follows_plain_fault_ || !is_plain)) return;
  const auto whole =
      campaign_.store().load_trial(campaign_.stored(), records_.at(candidate).arm, fault.first_trial);
  for (const Ending* ending : whole ? endings_in(whole->ending) : std::vector{&fault.ending}) {
    if (ending->signature == fault.ending.signature) followed_ = *ending;
  }
  follows_plain_fault_ = is_plain;
}

void CampaignRunner::recall_earlier_fault(int arm) {
  const Store& store = campaign_.store();
  const Conditions& ours = campaign_.run().arms.at(arm).conditions;
  store.for_each_earlier_arm(campaign_.key(), ours.workload, [&](RunKey run, int index, const Arm& theirs) {
    const Conditions& old = theirs.conditions;
    if (old.environment != ours.environment || old.params != ours.params || old.counting != ours.counting ||
        old.options.trace != ours.options.trace || !old.options.provoke.empty())
      return;
    const auto faults = store.faults_of(run, index, theirs.spec);
    if (faults.empty() || !changed_code(theirs).empty()) return;
    followed_ = faults.front().ending;
    follows_plain_fault_ = true;
  });
}

Score CampaignRunner::score(const Candidate& candidate) const {
  const auto found = records_.find(candidate);
  if (found == records_.end()) return {};
  const Record& record = found->second;
  const auto is_followed = [&](const BugKey& key) {
    return followed_ && may_be_same_bug(followed_->bug, key);
  };
  return {{std::ranges::count_if(record.faults, is_followed), record.usable},
          record.trials,
          std::max(record.time, Seconds(1e-6))};
}

Strings CampaignRunner::bug_ids() const {
  if (!followed_) return {};
  std::set ids{followed_->bug.id};
  for (const auto& [candidate, record] : records_) {
    for (const auto& key : record.faults) {
      if (may_be_same_bug(followed_->bug, key) && !is_bug(key, followed_->bug.id)) ids.insert(key.id);
    }
  }
  return {ids.begin(), ids.end()};
}

Clues CampaignRunner::clues(int target) const {
  const int plain = records_.at({target, ""}).arm;
  const Conditions& conditions = campaign_.run().arms.at(plain).conditions;
  const auto maps = [&](std::string_view part) {
    return std::ranges::any_of(conditions.libraries,
                               [&](const Library& one) { return contains(one.path, part); });
  };
  // A Python that is linked statically maps no library of its own. And an offset holds for only one build.
  return {.uses_python = maps("python") || !conditions.packages.empty() || conditions.libraries.empty(),
          .uses_openmp = maps("/libgomp") || maps("/libomp") || maps("/libiomp"),
          .uses_gpu = conditions.gpus > 0 && (maps("/libcuda.so") || conditions.libraries.empty()) &&
                      campaign_.is_prepared(plain) && !campaign_.launch_of(plain).recorder.empty(),
          .uses_torch_on_gpu = conditions.gpus > 0 && maps("/libc10_cuda"),
          .has_ranks = campaign_.run().arms.at(plain).details.has_ranks,
          .faults_at_exit = followed_ && followed_->phase == Phase::exit,
          .aims = followed_ ? aims_from(*followed_, targets_.size() == 1) : Strings{}};
}

double CampaignRunner::spent() const {
  if (campaign_.is_out_of_time()) return 1;
  Seconds time = waiting_;
  std::int64_t trials = 0;
  for (const auto& [candidate, record] : records_) {
    time += record.time;
    trials += record.trials;
  }
  // The trials' own times are stored, so a search that is resumed retraces its steps. Only a clock sees the
  // rest.
  return std::max({time / budget_, clock_ ? clock_->elapsed() / budget_ : 0,
                   cap_ ? static_cast<double>(trials) / static_cast<double>(*cap_) : 0});
}

}  // namespace crashrate
