#include "searches/reduce/reduce.h"

#include <algorithm>

#include "os/files.h"
#include "os/landlock.h"
#include "prepare/script.h"
#include "searches/reduce/campaign_tester.h"
#include "searches/reduce/reducible.h"
#include "searches/run/policies.h"

namespace crashrate {

Words ReducePlan::list() const {
  if (unit() == Unit::imports) return cases.at(0).work.imports;
  return unit() == Unit::preloads ? cases.at(0).work.preload : items;
}

bool is_earlier_result(const Store& store, const std::filesystem::path& file) {
  const auto text = os::try_read_file(file);
  return std::ranges::any_of(store.runs(), [&](const RunEntry& entry) {
    if (entry.kind != Reduce::command) return false;
    Reduce earlier;
    earlier.load(store.load_run(entry.key).search);
    return os::is_same_file(earlier.answer.script_file, file) && text == std::string(earlier.answer.script);
  });
}

bool Reduce::search(Campaign& campaign) {
  own_file_ = answer.script_file;
  answer = {.items = plan.list()};
  Fencing& fence = plan.cases.at(0).fence;
  fence.is_up = fence.is_wanted;
  bool is_out_of_time = false;
  const bool has_ended = conclude(campaign, answer.reason, [&] {
    try {
      reduce_behind_any_fence(campaign);
    } catch (const OutOfTime&) {
      is_out_of_time = true;
      throw;
    }
  });
  return has_ended && !is_out_of_time;
}

/// Overlays cannot take every write, as in a folder that has another mounted in it. A scratch copy can.
void Reduce::reduce_behind_any_fence(Campaign& campaign) {
  try {
    reduce(campaign);
  } catch (const FencedOut& failure) {
    if (!failure.lacks_overlay || !os::has_landlock()) throw;
    plan.cases.at(0).fence.kind = FenceKind::landlock;
    reduce(campaign);
  }
}

std::filesystem::path Reduce::result_file(const Campaign& campaign, const std::string& extension) const {
  std::filesystem::path file = plan.output;
  if (extension == ".ipynb") file.replace_extension(extension);
  // The command line has seen to the file that was named.
  const bool is_free = file == plan.output || file == own_file_ || !exists(file);
  return !plan.for_report && !plan.output.empty() && is_free
             ? file
             : campaign.files_folder() / ("minimal" + extension);
}

void Reduce::write_result(const Campaign& campaign, const std::string& extension) {
  own_file_ = answer.script_file = result_file(campaign, extension);
  std::filesystem::create_directories(answer.script_file.parent_path());
  os::replace_file(answer.script_file, answer.script);
}

void Reduce::write_best(Campaign& campaign, const Reducible& reducible, const std::string& candidate) {
  const std::string extension = reducible.describe(candidate, answer);
  answer.size = std::max(answer.size, answer.left);
  // A command with preloads has its script only once it has been prepared.
  if (!answer.script.empty() || extension != ".sh") write_result(campaign, extension);
  campaign.save_search(stored());
}

void Reduce::reduce(Campaign& campaign) {
  auto* make = reducible_list;
  if (plan.unit() == Unit::tests) make = reducible_pytest;
  if (plan.unit() == Unit::statements) make = reducible_script;
  const auto made = make(plan, campaign);
  Reducible& reducible = *made;
  CampaignTester tester(campaign, reducible, plan.cap);
  answer.refusals = tester.refusals();
  answer.bug = tester.fault().bug();
  answer.signature = tester.fault().signature;
  Reducer reducer(reducible, tester, reducible.original(),
                  [&](const std::string& best) { write_best(campaign, reducible, best); });
  const Words starts = reducible.starts(tester.faulting_trials());
  if (std::ranges::none_of(starts, std::bind_front(&Reducer::adopt, &reducer)))
    throw Inconclusive("the fault cannot be reduced, because {}", reducible.why_no_start());

  const auto shows_afresh = [&] {
    answer.trials = tester.trials_apart();
    verify(campaign, tester.fault().looking_for_it(reducible.case_for_result(answer)), reducer.passes());
    const Run run = campaign.store().load_run(campaign.stored());
    const Arm& fresh = run.arms.at(answer.fresh_arm);
    if (fresh.tally.of(Role::fault) == 0) return false;
    reducible.note_fresh_fault(
        campaign.store()
            .load_trial(campaign.stored(), answer.fresh_arm, fresh.groups.front().first_trial)
            .value()
            .ending,
        answer);
    return true;
  };
  try {
    reducer.minimize();
    if (const auto better = reducible.better_form(reducer.best()); better && reducer.adopt(*better))
      reducer.minimize();
    answer.passes = reducer.passes();
    reducible.examine(reducer, answer);
  } catch (const OutOfTime&) {
    // A long list of tests would not fit a command line.
    if (answer.command.size() < 1000) shows_afresh();
    throw;
  }
  const bool has_fault = shows_afresh();
  if (campaign.run().arms[answer.fresh_arm].tally.finished() < 10) throw OutOfTime();
  if (!has_fault)
    throw Inconclusive("the result did not show the fault when it was run afresh; {}",
                       reducible.why_not_afresh(answer));
  answer.conclusive = true;
}

/// A candidate that was accepted for its faults has no fair rate until it is run again.
void Reduce::verify(Campaign& campaign, Case spec, std::int64_t passes) {
  spec.schedule.seed = fresh_seed(spec);
  const int arm = campaign.add_arm(spec);
  if (!campaign.is_prepared(arm)) throw Inconclusive("{}", campaign.run().arms[arm].reason);
  answer.fresh_arm = arm;
  if (answer.script_file.empty()) {
    answer.script = shell_script(spec, campaign.launch_of(arm));
    write_result(campaign, ".sh");
  }
  RepeatPolicy policy(arm, std::max<std::int64_t>(30, passes));
  campaign.drive(policy, campaign.run().arms[arm].conditions.options.jobs);
  campaign.stop_arm(arm, policy.decided() ? Stop::planned : Stop::time_budget);
}

}  // namespace crashrate
