#include "searches/reduce/reduce.h"

#include <algorithm>

#include "environments/checkout.h"
#include "os/files.h"
#include "os/landlock.h"
#include "searches/reduce/shortcut_tester.h"
#include "searches/run/policies.h"
#include "workload/kind.h"
#include "workload/reducible.h"

namespace crashrate {
namespace {

const KnownSearch<Reduce> known_reduce;

/// The reverse, then every order of up to three items, or each swap of neighbours among more.
std::vector<Strings> other_orders(const Strings& items) {
  std::vector<Strings> orders;
  const auto add = [&](const Strings& order) {
    if (order != items && !contains(orders, order)) orders.push_back(order);
  };
  add({items.rbegin(), items.rend()});
  for (std::size_t index = 1; index < items.size(); ++index) {
    Strings swapped = items;
    std::swap(swapped[index - 1], swapped[index]);
    add(swapped);
  }
  if (items.size() == 3) {
    add({items[1], items[2], items[0]});
    add({items[2], items[0], items[1]});
  }
  return orders;
}

void try_other_orders(Reducer& reducer, Reduction& answer) {
  answer.order_matters = false;
  for (const auto& order : other_orders(answer.minimal)) {
    const Shows shows = reducer.test(ReducibleList::text_of(order));
    if (shows == Shows::nothing) answer.order_matters.reset();
    if (shows != Shows::no_fault) continue;
    answer.order_matters = true;
    answer.clean_order = order;
    return;
  }
}

/// Thirty, unless they are slow and fewer can be expected to give ten faults.
std::int64_t trials_for_a_rate(const Seen& result, const Seen& original) {
  constexpr Seconds short_wait(10);
  const double for_ten_faults = 10.0 * static_cast<double>(result.faults.n) /
                                static_cast<double>(std::max<std::int64_t>(1, result.faults.k));
  const double in_short_wait = short_wait * original.faults.n / std::max(original.time, Seconds(0.001));
  return std::llround(std::clamp(std::max(for_ten_faults, in_short_wait), 10.0, 30.0));
}

std::string why_none_shows(const Strings& starts, const Reducible& reducible, const CampaignTester& tester) {
  const std::string failure = starts.empty() ? "" : tester.failure_of(starts.back());
  return failure.empty() ? reducible.why_no_start()
                         : "its copy ended in another way before anything was removed: " + failure;
}

void settle_in_haste(Reducer& reducer) try { reducer.step_back_while_unsound(); } catch (const OutOfTime&) {
  // A guess is never written, so the last candidate that was checked stands.
  return;
}

/// One trial of the case, without crashrate.
std::string shell_script(const Case& spec, const Launch& launch) {
  const auto for_first_trial = [&](const std::string& text) {
    return expand_for_trial(text, "1", std::to_string(spec.schedule.seed.value_or(0) + 1), ".");
  };
  Strings words{"exec", "env"};
  for (const auto& [name, value] : launch.environment) {
    if (spec.work.env.contains(name) || name == "LD_PRELOAD")
      words.push_back(name + "=" + for_first_trial(value));
  }
  for (const auto& word : launch.command) words.push_back(for_first_trial(word));
  return "#!/bin/sh\n" + shell_join(words) +
         (launch.input.empty() ? "" : " <" + shell_join(Strings{launch.input})) + "\n";
}

}  // namespace

Strings ReducePlan::list() const {
  if (what == Unit::imports) return cases.at(0).work.imports;
  return what == Unit::preloads ? cases.at(0).work.preload : items;
}

bool Reduce::search(Campaign& campaign) {
  own_file_ = answer.script_file;
  answer = {};
  answer.items = plan.list();
  Fencing& fence = plan.cases.at(0).fence;
  fence.is_up = fence.is_wanted;
  return conclude(campaign, answer.reason, [&] { reduce_behind_any_fence(campaign); });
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

fs::path Reduce::place_for_result(const Campaign& campaign, const std::string& extension) const {
  fs::path file = plan.output;
  if (extension == ".ipynb") file.replace_extension(extension);
  // The command line has seen to the file that was named.
  const bool is_free = file == plan.output || file == own_file_ || !exists(file);
  return !plan.for_report && !plan.output.empty() && is_free
             ? file
             : campaign.files_folder() / ("minimal" + extension);
}

void Reduce::write_result(const Campaign& campaign, const std::string& extension) {
  own_file_ = answer.script_file = place_for_result(campaign, extension);
  fs::create_directories(answer.script_file.parent_path());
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
  // A resumed run may have older arms before the original.
  const auto first_launch = [&]() -> const Launch& {
    int arm = 0;
    while (!campaign.is_prepared(arm)) ++arm;
    return campaign.launch_of(arm);
  };
  std::int64_t faulting_trial = 1;
  // An environment stays in the cache while it is held.
  std::vector<Prepared> prepared;
  const auto prepare = [&](const Case& spec) {
    return prepared.emplace_back(campaign.world().prepare(spec)).launch;
  };
  const auto probe = [&](const Case& spec) { return campaign.run_aside(0, faulting_trial, prepare(spec)); };
  const ReductionSite site{where_built(plan.cases.at(0)),
                           campaign.files_folder(),
                           plan.output,
                           plan.for_report,
                           first_launch,
                           probe,
                           prepare};
  const WorkloadKind& kind = kind_of(site.spec.work);
  const bool is_list = plan.what != kind.unit();
  const auto made = is_list ? reducible_list(plan, site) : kind.parts(site);
  Reducible& reducible = *made;
  CampaignTester tester(campaign, reducible, plan.cap);
  if (!plan.for_report && !is_list && plan.pins.values.empty()) {
    plan.pins = find_pins(campaign, campaign.stored_run().arms.at(tester.original_arm()), Seeds::of_hashes,
                          campaign.time_left() / 4);
    plan.cases[0] = pinned(plan.cases[0], plan.pins.values);
    if (!plan.pins.values.empty()) {
      reduce(campaign);
      return;
    }
  }
  answer.refusals = tester.refusals();
  tester.name_fault(answer);
  ShortcutTester quicker(tester, reducible);
  Reducer reducer(reducible, quicker, reducible.original(), [&](const std::string& best) {
    if (!quicker.is_guess(best)) write_best(campaign, reducible, best);
  });
  const auto faults = tester.faulting_trials();
  faulting_trial = faults.at(0).request.number;
  const auto adopts_any = [&](const Strings& forms) {
    return std::ranges::any_of(forms, std::bind_front(&Reducer::adopt, &reducer));
  };
  if (const Strings starts = reducible.starts(faults); !adopts_any(starts))
    throw Inconclusive("the fault cannot be reduced, because {}", why_none_shows(starts, reducible, tester));

  const auto shows_afresh = [&](std::int64_t trials) {
    quicker.leave_shortcut();
    answer.trials = quicker.trials_apart();
    answer.shortcut = quicker.use();
    verify(campaign, tester.looking_for_fault(reducible.case_for_result(answer)), trials);
    const Run run = campaign.stored_run();
    const Arm& fresh = run.arms.at(answer.fresh_arm);
    if (fresh.faults() == 0) return false;
    reducible.note_fresh_fault(
        campaign.store()
            .load_trial(campaign.stored(), answer.fresh_arm, fresh.groups.front().first_trial)
            .value()
            .ending,
        answer);
    return true;
  };
  const auto enough_trials = [&] {
    return std::max(reducer.passes(),
                    trials_for_a_rate(quicker.seen(reducer.best()), tester.seen(reducible.original())));
  };
  std::int64_t last_trials = 0;
  const auto minimize = [&] {
    reducer.minimize();
    answer.passes = reducer.passes();
    last_trials = enough_trials();
  };
  try {
    quicker.try_shortcuts(reducer.best(), site.spec, campaign.world());
    minimize();
    // Each better form has one module or variable less, so this ends.
    while (adopts_any(reducible.better_forms(reducer.best()))) minimize();
    // What is said of a list, such as that its order matters, needs the full count of fresh trials.
    if (quicker.leave_warm_starts() && (is_list || reducer.trim())) minimize();
    if (is_list) {
      find_unproven(reducer, answer);
      try_other_orders(reducer, answer);
    }
  } catch (const OutOfTime&) {
    tester.share_reserve();
    settle_in_haste(reducer);
    // A long list of tests would not fit a command line.
    if (answer.command.size() < 1000) shows_afresh(enough_trials());
    throw;
  }
  const bool has_fault = shows_afresh(last_trials);
  if (campaign.run().arms[answer.fresh_arm].tally.finished() < 10) throw OutOfTime();
  if (!has_fault)
    throw Inconclusive("the result did not show the fault when it was run afresh; {}",
                       reducible.why_not_afresh());
  answer.conclusive = true;
}

/// A candidate that was accepted for its faults has no fair rate until it is run again.
void Reduce::verify(Campaign& campaign, Case spec, std::int64_t trials) {
  spec.schedule.seed = fresh_seed(spec);
  const int arm = campaign.add_arm(spec);
  if (!campaign.is_prepared(arm)) throw Inconclusive("{}", campaign.run().arms[arm].reason);
  answer.fresh_arm = arm;
  if (answer.script_file.empty()) {
    answer.script = shell_script(spec, campaign.launch_of(arm));
    write_result(campaign, ".sh");
  }
  RepeatPolicy policy(arm, trials);
  campaign.drive(policy, campaign.run().arms[arm].conditions.options.jobs);
  campaign.stop_arm(arm, policy.decided() ? Stop::planned : Stop::time_budget);
}

}  // namespace crashrate
