#include <set>

#include "explain/bug.h"
#include "explain/gpu_mistake.h"
#include "report/estimate.h"
#include "report/explanation.h"
#include "report/phrases.h"
#include "searches/provoke/provoke.h"

namespace crashrate {
namespace {

struct Gain {
  double times = 0;
  bool is_bound =
      false;  ///< No plain trial faulted, so it sets the lowest provoked rate against the highest plain one.
};

Gain gain_of(const Arm& plain, const Arm& provoked, double confidence) {
  const Score before = score_of(plain);
  const Score found = score_of(provoked);
  if (before.faults.k > 0) return {found.faults_a_second() / before.faults_a_second()};
  const double most =
      stats::upper_one_sided(before.faults, confidence) * static_cast<double>(before.faults.n);
  const double least =
      (1 - stats::upper_one_sided({found.faults.n - found.faults.k, found.faults.n}, confidence)) *
      static_cast<double>(found.faults.n);
  return {most == 0 ? 0 : (least / found.time.count()) / (most / before.time.count()), true};
}

bool is_followed(const ProvokeAnswer& answer, const Group& group) {
  return answer.bugs.empty() ||
         std::ranges::any_of(answer.bugs, [&](const auto& id) { return is_bug(group.ending.bug, id); });
}

/// The first group of each other bug that a trial showed, with its arm.
std::vector<std::pair<const Arm*, const Group*>> other_bugs(const ProvokeAnswer& answer, const Run& run) {
  std::vector<std::pair<const Arm*, const Group*>> others;
  std::set<std::string> seen;
  for (const auto& arm : run.arms) {
    for (const auto& group : arm.groups) {
      if (is_fault(group.ending.outcome) && !is_followed(answer, group) && seen.insert(group.bug).second)
        others.emplace_back(&arm, &group);
    }
  }
  return others;
}

std::int64_t followed_faults(const ProvokeAnswer& answer, const Arm& arm) {
  std::int64_t faults = 0;
  for (const auto& group : arm.groups)
    faults += group.role == Role::fault && is_followed(answer, group) ? group.count : 0;
  return std::min(faults, arm.faults());
}

doc::Table search_table(const ProvokeAnswer& answer, const Run& run) {
  const bool has_fault = !answer.bugs.empty();
  doc::Table table{
      {has_fault ? "tried in the search, which flatters the best" : "tried", "faults", "trials", "seconds"}};
  const bool one_target = std::ranges::all_of(
      run.arms, [&](const Arm& arm) { return arm.spec.name == run.arms.front().spec.name; });
  for (const auto& arm : run.arms) {
    if (arm.spec.schedule.trials && answer.verdict != ProvokeVerdict::no_fault) continue;
    table.rows.push_back({{one_line(one_target ? arm.spec.variant : label(arm.spec), 70)},
                          {std::to_string(followed_faults(answer, arm))},
                          {std::to_string(arm.tally.finished())},
                          {fmt::format("{:.1f}", score_of(arm).time.count())}});
  }
  return table;
}

std::string no_fault_sentence(const Run& run) {
  const stats::Count plain{0, clean_trials(run, false)};
  const stats::Count provoked{0, clean_trials(run, true)};
  const auto bound = [&](stats::Count count) {
    return percent(stats::confidence_sequence(count, run.confidence).upper);
  };
  return fmt::format(
      "No fault in {} and {}. The plain rate could still be as high as {}, and the rate over all the recipes "
      "as high as {} ({} confidence).",
      counted(plain.n, "plain trial"), counted(provoked.n, "provoked one"), bound(plain), bound(provoked),
      exact_percent(run.confidence));
}

/// What the trials did besides the fault, which the verdict alone would hide.
Strings side_notes(const Run& run, Seconds given_timeout) {
  Strings notes;
  const auto failed = [](const Arm& arm) { return arm.tally.mere_failures(); };
  if (const auto worst = std::ranges::max_element(run.arms, {}, failed);
      worst != run.arms.end() && failed(*worst) > 0) {
    std::int64_t all = 0;
    for (const auto& arm : run.arms) all += failed(arm);
    add_to(notes,
           "{} failed without a crash, and {} set aside: {} of {} {}. To follow that, pass --match "
           "outcome:failed.",
           counted(all, "trial"), all == 1 ? "was" : "were", failed(*worst), worst->tally.trials(),
           worst->spec.options.provoke.empty() ? "plain ones" : "under " + worst->spec.options.provoke);
  }
  const auto hurried = std::ranges::find_if(run.arms, [&](const Arm& arm) {
    return arm.spec.options.timeout < given_timeout && arm.tally.of(Outcome::hung) > 0;
  });
  if (hurried != run.arms.end())
    add_to(notes,
           "The timeout was cut to {}, after the first plain trials. If your program can be that slow, its "
           "hangs here are not real; pass --timeout.",
           format_duration(hurried->spec.options.timeout));
  return notes;
}

}  // namespace

std::string Provoke::headline(const Run& run) const {
  if (answer.verdict == ProvokeVerdict::inconclusive) return fmt::format("Inconclusive: {}.", answer.reason);
  if (answer.verdict == ProvokeVerdict::no_fault) return no_fault_sentence(run);
  if (answer.verdict == ProvokeVerdict::no_gain)
    return fmt::format(
        "No recipe was shown to give more faults a second than plain trials do; the best to try was {}.",
        answer.recipe);
  const auto [times, is_bound] =
      gain_of(run.arms.at(answer.plain), run.arms.at(answer.provoked), run.confidence);
  if (is_bound && times < 2) return fmt::format("--provoke {} makes the fault more common.", answer.recipe);
  return fmt::format("--provoke {} gives {} {:.{}f} times as many faults a second as plain trials.",
                     answer.recipe, is_bound ? "at least" : "about", times, times < 10 ? 1 : 0);
}

Strings Provoke::summary(const Run& run) const {
  Strings sentences = concat({{headline(run)}, pin_sentences(answer.pins)});
  if (answer.verdict == ProvokeVerdict::provoked) {
    sentences.push_back(meaning_of(answer.recipe));
    const auto few = score_of(run.arms.at(answer.plain)).faults.k;
    if (few == 0)
      sentences.emplace_back(
          "No fresh plain trial faulted, so the gain sets the lowest likely provoked rate against the "
          "highest likely plain one.");
    if (few > 0 && few < 5)
      add_to(sentences, "That figure is rough, since it rests on {}.", counted(few, "plain fault"));
  }
  if (const auto found = answer.provoked < 0 ? std::nullopt : run.arms.at(answer.provoked).details.diagnosis;
      found && found->mistake)
    sentences.push_back(cause_of(*found->mistake).what);
  for (const auto& [arm, group] : other_bugs(answer, run)) {
    const auto cause = cause_of(*arm, *group);
    add_to(sentences, "Another bug, {}, showed {}: it {}. {}{}", group->bug,
           arm->spec.options.provoke.empty() ? "in plain trials" : "under " + arm->spec.options.provoke,
           describe(group->ending, arm->conditions), cause ? cause->what + " " : "",
           fmt::format("To follow it, pass --match bug:{}.", group->bug));
  }
  return concat({sentences, side_notes(run, plan.cases.at(0).options.timeout)});
}

Document Provoke::sections(const Run& run, Detail detail) const {
  Document document;
  const bool is_measured = answer.provoked >= 0 && answer.verdict != ProvokeVerdict::no_fault;
  if (!is_measured || detail == Detail::full) document.emplace_back(search_table(answer, run));
  if (!is_measured) return document;
  doc::Table table{{"fresh trials", fmt::format("faults ({} interval)", exact_percent(run.confidence)),
                    "faults a minute"}};
  for (const int index : {answer.plain, answer.provoked}) {
    const Arm& arm = run.arms.at(index);
    table.rows.push_back({{index == answer.plain ? "plain" : answer.recipe},
                          count_cell(arm, run.confidence),
                          {fmt::format("{:.1f}", 60 * score_of(arm).faults_a_second())}});
  }
  return document + Document{table};
}

int Provoke::subject(const Run& run) const {
  const bool shows_fault = answer.provoked >= 0 && run.arms.at(answer.provoked).faults() > 0;
  if (shows_fault && run.arms[answer.provoked].details.diagnosis) return answer.provoked;
  if (answer.verdict == ProvokeVerdict::no_gain || answer.verdict == ProvokeVerdict::no_fault)
    return answer.plain;
  return shows_fault ? answer.provoked : Search::subject(run);
}

LiveView Provoke::live_view(const Run& /*run*/, int latest_arm) const {
  return {answer.provoked < 0 ? std::vector{latest_arm} : std::vector{answer.plain, answer.provoked}};
}

Json Provoke::fields(const Run& run) const {
  const auto result = [&](int arm) {
    return arm < 0 ? Json() : result_json(run.arms.at(arm), run.confidence);
  };
  Json gain;
  if (answer.verdict == ProvokeVerdict::provoked || answer.verdict == ProvokeVerdict::no_gain) {
    const Gain found = gain_of(run.arms.at(answer.plain), run.arms.at(answer.provoked), run.confidence);
    gain = {{"times", found.times}, {"at_least", found.is_bound}};
  }
  return {{"recipe", answer.recipe},
          {"plain", result(answer.plain)},
          {"provoked", result(answer.provoked)},
          {"gain", gain},
          {"pinned", answer.pins.values},
          {"bugs", answer.bugs},
          {"other_bugs", array_of(other_bugs(answer, run), [](const auto& other) -> Json {
             return {{"bug", other.second->bug}, {"recipe", other.first->spec.options.provoke}};
           })}};
}

}  // namespace crashrate
