#include "searches/provoke/provoke.h"

#include <random>

#include "report/phrases.h"
#include "searches/provoke/campaign_runner.h"
#include "searches/run/run_cases.h"

namespace crashrate {
namespace {

const KnownSearch<Provoke> known_provoke;

/// Runs fixed numbers of trials of two arms, spread evenly among each other in blocks of random order.
class Interleaving final : public Policy {
 public:
  /// With `apart`, no trial of one arm runs beside one of the other.
  Interleaving(std::array<int, 2> arms, std::array<std::int64_t, 2> trials, int block, bool apart,
               std::uint64_t seed)
      : apart_(apart) {
    std::mt19937_64 random(seed);
    std::vector<std::tuple<double, int, std::int64_t>> blocks;
    for (const std::size_t side : {0, 1}) {
      for (std::int64_t done = 0; done < trials.at(side); done += block) {
        const std::int64_t size = std::min<std::int64_t>(block, trials.at(side) - done);
        const double place = static_cast<double>(done) +
                             (static_cast<double>(size) * std::generate_canonical<double, 32>(random));
        blocks.emplace_back(place / static_cast<double>(trials.at(side)), arms.at(side), size);
      }
    }
    std::ranges::sort(blocks);
    for (const auto& [place, arm, size] : blocks) order_.insert(order_.end(), size, arm);
  }

  std::optional<int> next() override {
    const bool must_wait = apart_ && started_ > observed_ && started_ < order_.size() &&
                           order_[started_] != order_[started_ - 1];
    return started_ == order_.size() || must_wait ? std::nullopt : std::optional(order_[started_++]);
  }
  void observe(const Observation& /*trial*/) override { ++observed_; }
  bool decided() const override { return observed_ == order_.size(); }

 private:
  std::vector<int> order_;
  bool apart_;
  std::size_t started_ = 0;
  std::size_t observed_ = 0;
};

bool has_any_fault(const Run& run) {
  return std::ranges::any_of(run.arms,
                             [](const Arm& arm) { return arm.faults() + arm.uncounted.of(Role::fault) > 0; });
}

}  // namespace

std::int64_t clean_trials(const Run& run, bool provoked) {
  std::int64_t trials = 0;
  for (const auto& arm : run.arms)
    trials += arm.spec.options.provoke.empty() == provoked ? 0 : arm.tally.of(Role::clean);
  return trials;
}

Score score_of(const Arm& arm) {
  const std::int64_t faults = arm.faults();
  const std::int64_t stored = arm.tally.finished() + arm.uncounted.finished();
  const Seconds each = stored == 0 ? Seconds{} : arm.busy / stored / arm.conditions.options.jobs;
  // A trial that another bug has ended is one in which this one did not show.
  return {{faults, arm.tally.trials() - arm.tally.mere_failures()},
          arm.tally.finished(),
          std::max(each * arm.tally.finished(), Seconds(1e-6))};
}

void Provoke::choose(Campaign& campaign) {
  CampaignRunner runner(campaign, plan.cases, plan.budget, plan.cap);
  if (plan.keeps_timeout) runner.keep_timeouts();
  const Candidate best = find_recipe(runner, static_cast<int>(plan.cases.size()), plan.hurried);
  const Candidate plain{best.target, ""};
  if (runner.score(plain).faults.n == 0 && runner.score(best).faults.k == 0)
    throw Inconclusive("{}", campaign.is_out_of_time()
                                 ? "the time budget ran out before a plain trial had ended"
                                 : "no plain trial either passed or faulted");

  Sizes sizes =
      measurement_sizes(runner.score(plain), runner.score(best), 0.85 * runner.left(), plan.hurried);
  if (const Score found = runner.score(best);
      acts_on_gpu(best.recipe) && found.faults.k == found.trials && runner.score(plain).faults.k == 0)
    sizes = sizes_for_sure_lever(found);
  if (const std::int64_t room =
          std::max<std::int64_t>(2, plan.cap.value_or(most_trials) - trials_in(campaign.run()));
      sizes.plain + sizes.provoked > room) {
    sizes.provoked = std::min(sizes.provoked, room / 2);
    sizes.plain = room - sizes.provoked;
  }
  answer.recipe = best.recipe;
  answer.bugs = runner.bug_ids();
  answer.fresh = {runner.case_for(plain), runner.case_for(best)};
  for (auto& spec : answer.fresh) {
    const bool is_plain = spec.options.provoke.empty();
    spec.variant =
        (is_plain ? "plain" : "provoked") + (plan.attempt == 1 ? "" : fmt::format(" {}", plan.attempt));
    spec.counting.match = plan.cases.at(best.target).counting.match;
    spec.options.timeout = answer.fresh.back().options.timeout;
    spec.schedule.trials = is_plain ? sizes.plain : sizes.provoked;
    spec.schedule.seed = fresh_seed(spec) + (std::int64_t{plan.attempt - 1} << 20);
    if (std::ranges::any_of(spec.counting.match, needs_stack)) continue;
    for (const auto& id : answer.bugs) spec.counting.match.push_back({MatchKind::bug, id});
  }
  campaign.save_search(stored());
}

void Provoke::measure(Campaign& campaign) {
  answer.plain = campaign.add_arm(answer.fresh.at(0));
  answer.provoked = campaign.add_arm(answer.fresh.at(1));
  const int jobs = campaign.run().arms[answer.plain].conditions.options.jobs;
  const bool apart =
      answer.recipe == mixed_recipe || Provocation::parse(answer.recipe).any(&Lever::loads_machine);
  Interleaving policy({answer.plain, answer.provoked},
                      {answer.fresh[0].schedule.trials.value(), answer.fresh[1].schedule.trials.value()},
                      apart ? jobs : 1, apart, answer.fresh[0].schedule.seed.value_or(0));
  campaign.drive(policy, jobs);
  // The clock knows nothing of the outcomes, so the test holds for trials that it cuts short too.
  for (const int arm : {answer.plain, answer.provoked})
    campaign.stop_arm(arm, policy.decided() ? Stop::planned : Stop::time_budget);

  const Run run = campaign.stored_run();
  // Where no trial has faulted, nothing was chosen for its results, and so all of them count.
  if (answer.bugs.empty() && !has_any_fault(run)) {
    if (clean_trials(run, true) == 0)
      throw TooFewTrials("{}", campaign.is_out_of_time()
                                   ? "the time budget ran out before a provoked trial had passed"
                                   : "no provoked trial passed");
    for (const auto& arm : run.arms) {
      if (arm.details.cut && arm.tally.finished() > 0)
        throw Inconclusive("no trial faulted, but one may have hung. {}", cut_sentences(arm).at(0));
    }
    answer.verdict = ProvokeVerdict::no_fault;
    return;
  }
  const ProvokeVerdict verdict =
      judge_gain(score_of(run.arms[answer.plain]), score_of(run.arms[answer.provoked]), run.confidence);
  // The mistake can be found whatever the gain, which is small on a GPU that others use too.
  const Arm& provoked = run.arms[answer.provoked];
  const bool is_on_gpu =
      provoked.faults() > 0 && check_for(provoked, provoked.groups.at(0)) == Check::gpu_lever;
  if (is_on_gpu && !plan.hurried && !provoked.details.diagnosis)
    diagnose(campaign, answer.provoked, provoked);
  if (verdict != ProvokeVerdict::provoked && !is_on_gpu && !plan.hurried && !plan.cap)
    answer.pins = find_pins(campaign, run.arms[answer.plain], Seeds::all, plan.budget / 10);
  if (verdict == ProvokeVerdict::inconclusive || verdict == ProvokeVerdict::no_fault)
    throw TooFewTrials("the fresh trials had too few faults to tell whether {} helps", answer.recipe);
  answer.verdict = verdict;
}

bool Provoke::search(Campaign& campaign) {
  campaign.count_all_as_provoked();
  if (plan.cases.size() > 1) campaign.skip_what_does_not_compile();
  answer.verdict = ProvokeVerdict::inconclusive;
  try {
    return conclude(campaign, answer.reason, [&] {
      if (answer.recipe.empty()) choose(campaign);
      measure(campaign);
    });
  } catch (const StoppedAtDeviceFault&) {
    answer.reason = "a trial faulted on the GPU";
    throw;
  }
}

bool Provoke::is_worth_using(const Run& run) const {
  if (answer.verdict == ProvokeVerdict::provoked || answer.verdict == ProvokeVerdict::no_fault) return true;
  const auto has_plain_fault = [](const Arm& arm) {
    return arm.spec.options.provoke.empty() && arm.faults() > 0;
  };
  return answer.provoked >= 0 && run.arms.at(answer.provoked).faults() > 0 &&
         std::ranges::none_of(run.arms, has_plain_fault);
}

NextStep Provoke::next_step(const Run& run) const {
  if (answer.verdict == ProvokeVerdict::inconclusive) return step_after_obstacle(2 * trials_in(run));
  if (answer.verdict == ProvokeVerdict::no_fault) return {"to search for longer", 2 * trials_in(run)};
  if (answer.verdict != ProvokeVerdict::provoked) return {};
  const bool only_fails = !is_fault(run.arms.at(answer.provoked).groups.at(0).ending.outcome) &&
                          plan.cases.at(0).counting.match.empty();
  return {fmt::format("to use it, pass --provoke {}{} to run, compare, reduce or bisect", answer.recipe,
                      only_fails ? " --match outcome:failed" : "")};
}

void Provoke::allow_more(const Run& run, std::int64_t trials) {
  if (answer.verdict == ProvokeVerdict::provoked)
    throw InputError("the search has its recipe; `run --provoke {}` measures it further", answer.recipe);
  Seconds time{};
  for (const auto& arm : run.arms) time += score_of(arm).time;
  plan.budget += time * trials / std::max<std::int64_t>(1, trials_in(run));
  if (plan.cap) *plan.cap += trials;
  ++plan.attempt;
  answer = {};
}

void settle_recipes(Campaign& campaign, std::vector<Case>& cases, bool rivals) {
  const auto is_open = [](const Case& spec) { return spec.options.provoke == automatic_recipe; };
  for (std::size_t index = 0; index < cases.size(); ++index) {
    if (!is_open(cases[index])) continue;
    Provoke search;
    search.plan.hurried = true;
    search.plan.cases = {cases[index]};
    // Either end of a comparison or of a range of versions may be the one that faults.
    if (rivals && index + 1 < cases.size()) search.plan.cases.insert(search.plan.cases.begin(), cases.back());
    for (auto& spec : search.plan.cases) spec.options.provoke.clear();
    const auto waiting = rivals ? 1 : std::ranges::count_if(cases, is_open);
    search.plan.budget = std::min(search.plan.budget, campaign.time_left() / (2 * waiting));
    const Run stage = search.carry_out_as_stage(campaign, fmt::format("provoke-{}", index + 1));

    const ProvokeAnswer& found = search.answer;
    const bool is_useful = search.is_worth_using(stage);
    campaign.world().notify(fmt::format("{} Going on {}; `show {}` has that search.", search.headline(stage),
                                        is_useful ? "with --provoke " + found.recipe : "with plain trials",
                                        stage.id));
    for (auto& spec : std::span(cases).subspan(index, rivals ? cases.size() - index : 1)) {
      if (is_open(spec)) spec.options.provoke = is_useful ? found.recipe : "";
    }
  }
}

}  // namespace crashrate
