#include "searches/reduce/reduce.h"

#include <algorithm>

#include "os/files.h"
#include "prepare/script.h"
#include "searches/reduce/campaign_bench.h"
#include "searches/reduce/material.h"
#include "searches/run/policies.h"

namespace crashrate {

Words ReducePlan::list() const {
  if (unit() == Unit::imports) return cases.at(0).work.imports;
  return unit() == Unit::preloads ? cases.at(0).work.preload : items;
}

bool Reduce::search(Campaign& campaign) {
  own_file_ = answer.script_file;
  answer = {.items = plan.list()};
  auto* make = list_material;
  if (plan.unit() == Unit::tests) make = pytest_material;
  if (plan.unit() == Unit::statements) make = script_material;
  const auto material = make(plan, campaign);
  bool is_out_of_time = false;
  const bool has_ended = conclude(campaign, answer.reason, [&] {
    try {
      reduce(campaign, *material);
    } catch (const OutOfTime&) {
      is_out_of_time = true;
      throw;
    }
  });
  return has_ended && !is_out_of_time;
}

std::filesystem::path Reduce::result_file(const Campaign& campaign, const std::string& extension) const {
  std::filesystem::path file = plan.output;
  if (plan.for_report || extension == ".ipynb") file.replace_extension(extension);
  const bool is_used =
      std::ranges::any_of(users_files_, [&](const std::string& one) { return os::is_same_file(file, one); });
  const bool was_not_named = file != plan.output && !plan.for_report && exists(file);
  const bool is_free = !plan.output.empty() && (file == own_file_ || !(is_used || was_not_named));
  return is_free ? file : campaign.files_folder() / ("minimal" + extension);
}

void Reduce::write_result(const Campaign& campaign, const std::string& extension) {
  own_file_ = answer.script_file = result_file(campaign, extension);
  std::filesystem::create_directories(answer.script_file.parent_path());
  // A device or a pipe must not be replaced.
  const bool is_special = exists(answer.script_file) && !is_regular_file(answer.script_file);
  (is_special ? os::write_file : os::publish_file)(weakly_canonical(answer.script_file), answer.script);
}

void Reduce::write_best(Campaign& campaign, const Material& material, const std::string& candidate) {
  const std::string extension = material.describe(candidate, answer);
  answer.size = std::max(answer.size, answer.left);
  // A command with preloads has its script only once it has been prepared.
  if (!answer.script.empty() || extension != ".sh") write_result(campaign, extension);
  campaign.save_search(stored());
}

void Reduce::reduce(Campaign& campaign, Material& material) {
  CampaignBench bench(campaign, material, plan.cap);
  for (const auto& trial : bench.faulting_trials()) {
    for (const auto& file : trial.ending.used.value_or(UsedFiles{}).read) users_files_.push_back(file.path);
  }
  answer.bug = bench.fault().bug();
  answer.signature = bench.fault().signature;
  Reducer reducer(material, bench, material.original(),
                  [&](const std::string& best) { write_best(campaign, material, best); });
  const Words starts = material.starts(bench.faulting_trials());
  if (std::ranges::none_of(starts, std::bind_front(&Reducer::adopt, &reducer)))
    throw Inconclusive("the fault cannot be reduced, because {}", material.why_no_start());

  const auto shows_afresh = [&] {
    answer.trials = bench.trials_apart();
    verify(campaign, bench.fault().looking_for_it(material.case_for_result(answer)), reducer.passes());
    const Run run = campaign.store().load_run(campaign.stored());
    const Arm& fresh = run.arms.at(answer.fresh_arm);
    if (fresh.tally.of(Role::fault) == 0) return false;
    material.note_fresh_fault(
        campaign.store()
            .load_trial(campaign.stored(), answer.fresh_arm, fresh.groups.front().first_trial)
            .value()
            .ending,
        answer);
    return true;
  };
  try {
    reducer.minimize();
    if (const auto better = material.better_form(reducer.best()); better && reducer.adopt(*better))
      reducer.minimize();
    answer.passes = reducer.passes();
    material.examine(reducer, answer);
  } catch (const OutOfTime&) {
    // A long list of tests would not fit a command line.
    if (answer.command.size() < 1000) shows_afresh();
    throw;
  }
  const bool has_fault = shows_afresh();
  if (campaign.run().arms[answer.fresh_arm].tally.finished() < 10) throw OutOfTime();
  if (!has_fault)
    throw Inconclusive("the result did not show the fault when it was run afresh; {}",
                       material.why_not_afresh(answer));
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
