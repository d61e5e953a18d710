#include "searches/compare/compare.h"

#include <numeric>

#include "report/conditions.h"
#include "report/estimate.h"
#include "searches/untraced.h"

namespace crashrate {
namespace {

const KnownSearch<Compare> known_compare;

bool shows_difference(const Pairing& pairing) {
  return pairing.verdict == CompareVerdict::a_worse || pairing.verdict == CompareVerdict::b_worse;
}

std::string short_label(const Run& run, int arm) {
  return one_line(label(run.arms.at(arm).spec), 80);
}

std::vector<Difference> libraries_across(const Run& run, const Pairing& pairing) {
  return library_differences(run.arms.at(pairing.a).conditions, run.arms.at(pairing.b).conditions);
}

std::string pairing_sentence(const Run& run, const Pairing& pairing) {
  const std::string a = short_label(run, pairing.a);
  const std::string b = short_label(run, pairing.b);
  std::string counts = fmt::format("Of {} of trials, {} had a fault only with {}, and {} only with {}.",
                                   counted(pairing.pairs, "pair"), pairing.only_a, a, pairing.only_b, b);
  if (pairing.set_aside > 0)
    counts += fmt::format(" {} were set aside, as a trial neither passed nor was the fault.",
                          counted(pairing.set_aside, "more pair"));
  for (const int arm : {pairing.b, pairing.a}) {
    if (run.arms[arm].stop == Stop::skipped) counts = short_label(run, arm) + " could not run.";
  }
  if (pairing.verdict == CompareVerdict::inconclusive)
    return fmt::format("Inconclusive for {} against {}. {}", a, b, counts);
  if (pairing.verdict == CompareVerdict::no_difference_shown)
    return fmt::format("No difference was shown between {} and {}, though there may be one. {}", a, b,
                       counts);
  const bool a_worse = pairing.verdict == CompareVerdict::a_worse;
  return fmt::format("{} faults more often than {} ({} confidence). {}", a_worse ? a : b, a_worse ? b : a,
                     exact_percent(run.confidence), counts);
}

}  // namespace

bool Compare::search(Campaign& campaign) {
  const Run& run = campaign.run();
  answer.clear();
  campaign.world().compile_ahead(plan.cases);
  hold_to_output_of(Case(plan.cases.at(0)), campaign, plan.cases);
  std::vector<int> usable;
  for (Case spec : plan.cases) {
    // Trials of all arms share the slots.
    if (!usable.empty()) spec.options.jobs = run.arms[usable.front()].conditions.options.jobs;
    const int arm = campaign.add_arm(spec);
    if (run.arms[arm].stop != Stop::skipped) usable.push_back(arm);
    if (arm > 0) answer.push_back({.b = arm});
  }
  if (usable.size() < 2 || usable.front() != 0) return true;

  const double alpha = (1 - run.confidence) / static_cast<double>(usable.size() - 1);
  std::vector<Pairing*> pairings;
  for (const int arm : std::span(usable).subspan(1)) pairings.push_back(&answer.at(arm - 1));
  PairedPolicy policy(pairings, alpha, plan.cap.value_or(PairedPolicy::usual_cap),
                      run.arms[0].spec.schedule.seed.value_or(0));
  campaign.drive(policy, run.arms[0].conditions.options.jobs);
  for (const int arm : usable) campaign.stop_arm(arm, policy.decided() ? Stop::adaptive : Stop::time_budget);
  if (!plan.cap && std::ranges::none_of(run.arms, [](const Arm& arm) { return arm.faults() > 0; })) {
    for (const int arm : usable) check_untraced(campaign, arm);
  }
  return policy.decided();
}

NextStep Compare::next_step(const Run& run) const {
  const std::int64_t cap = plan.cap.value_or(PairedPolicy::usual_cap);
  if (std::ranges::all_of(answer, shows_difference)) return {};
  if (std::ranges::any_of(run.arms, faulted_untraced))
    return {"compare them with --trace off, since the fault showed only so"};
  if (std::ranges::any_of(answer,
                          [&](const Pairing& one) { return !shows_difference(one) && one.pairs == cap; }))
    return {"to look for a smaller difference", std::max<std::int64_t>(cap, 100)};
  return {"see why trials could not run or were set aside, mend that, and start a new run"};
}

void Compare::allow_more(const Run& /*run*/, std::int64_t pairs) {
  if (!answer.empty() && std::ranges::all_of(answer, shows_difference))
    throw InputError("the comparison has its answer, which more pairs would not change");
  plan.cap = plan.cap.value_or(PairedPolicy::usual_cap) + pairs;
}

std::optional<std::string_view> Compare::verdict() const {
  using enum CompareVerdict;
  if (answer.size() == 1) return name_of(answer.front().verdict);
  const auto with = [&](CompareVerdict verdict) {
    return std::ranges::count(answer, verdict, &Pairing::verdict);
  };
  if (answer.empty() || with(inconclusive) > 0) return name_of(inconclusive);
  return with(a_worse) + with(b_worse) > 0 ? "difference-shown" : name_of(no_difference_shown);
}

Strings Compare::summary(const Run& run) const {
  Strings sentences;
  for (const auto& pairing : answer) sentences.push_back(pairing_sentence(run, pairing));
  return sentences.empty() ? Strings{fmt::format("Inconclusive: {}.", stopped_early)} : sentences;
}

Document Compare::sections(const Run& run, Detail detail) const {
  Document document;
  for (const auto& pairing : answer)
    document += differences_item(fmt::format("Mapped libraries, from {} to {}", short_label(run, pairing.a),
                                             short_label(run, pairing.b)),
                                 libraries_across(run, pairing), detail);
  return document;
}

LiveView Compare::live_view(const Run& run, int /*latest_arm*/) const {
  LiveView view{std::vector<int>(run.arms.size())};
  std::iota(view.arms.begin(), view.arms.end(), 0);
  return view;
}

Json pairing_json(const Run& run, const Pairing& pairing) {
  Json json = Json::parse(to_text(nlohmann::json(pairing)));
  json["libraries"] = differences_json(libraries_across(run, pairing));
  return json;
}

Json Compare::fields(const Run& run) const {
  return {{"arms", results_json(run)},
          {"comparisons", array_of(answer, [&](const Pairing& one) { return pairing_json(run, one); })}};
}

}  // namespace crashrate
