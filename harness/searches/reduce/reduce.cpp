#include "searches/reduce/reduce.h"

#include <numeric>

#include "prepare/script.h"
#include "report/estimate.h"
#include "report/phrases.h"
#include "searches/reduce/same_fault.h"

namespace crashrate {
namespace {

std::string fresh_sentence(const Arm& arm, double confidence) {
  const std::int64_t faults = arm.tally.of(Role::fault);
  return fmt::format("Run afresh, that faulted in {}{}.",
                     describe(estimate(arm, faults, confidence), confidence),
                     faults > 0 ? "" : ", so the fault is far rarer than with the whole set");
}

}  // namespace

Case Reduce::case_with(const Selection& selection) const {
  Case spec = plan.cases.at(0);
  spec.work.*list() = items_at(answer.items, selection);
  Words names;
  for (const auto& item : spec.work.*list()) names.push_back(std::filesystem::path(item).filename());
  spec.variant = names.empty() ? "(none)" : join(names, ",");
  return spec;
}

bool Reduce::search(Campaign& campaign) {
  answer = {.items = plan.cases.at(0).work.*list()};
  return conclude(campaign, answer.reason, [&] { minimize_list(campaign); });
}

void Reduce::minimize_list(Campaign& campaign) {
  const Words& all = answer.items;
  Selection everything(all.size());
  std::iota(everything.begin(), everything.end(), 0);
  SameFault fault(campaign, case_with(everything), plan.cap);
  answer.bug = fault.bug();
  answer.signature = fault.signature();
  answer.passes = fault.passes();
  answer.minimal = all;

  const Minimum minimum = minimize(static_cast<int>(all.size()), [&](const Selection& selection) {
    const Shows shows = fault.test(case_with(selection));
    if (shows == Shows::fault) answer.minimal = items_at(all, selection);
    return shows;
  });
  answer.unproven = items_at(all, minimum.unproven);
  const Ordering ordering =
      test_order(minimum.kept, [&](const Selection& order) { return fault.test(case_with(order)); });
  answer.order_matters = ordering.matters;
  answer.clean_order = items_at(all, ordering.clean);
  answer.fresh_arm = fault.measure(case_with(minimum.kept));
  answer.conclusive = true;

  const int arm = answer.fresh_arm;
  const Script script = standalone_script(campaign.run().arms[arm].spec, campaign.launch_of(arm));
  answer.script = script.text;
  answer.script_file =
      plan.output.empty() ? campaign.files_folder() / ("minimal" + script.extension) : plan.output;
  std::filesystem::create_directories(answer.script_file.parent_path());
  os::write_file(answer.script_file, script.text);
}

int Reduce::subject(const Run& run) const {
  if (answer.fresh_arm >= 0 && verdict_of(run.arms.at(answer.fresh_arm)) == Verdict::faults)
    return answer.fresh_arm;
  const auto arm =
      std::ranges::find(run.arms, answer.minimal, [&](const Arm& one) { return one.spec.work.*list(); });
  return arm == run.arms.end() || verdict_of(*arm) != Verdict::faults
             ? Search::subject(run)
             : static_cast<int>(arm - run.arms.begin());
}

std::string inconclusive_sentence(const Reduction& reduction) {
  const std::string smallest = join(reduction.minimal, ", then ");
  return fmt::format("Inconclusive: {}.{}", reduction.reason,
                     smallest.empty() ? "" : " The smallest set that faulted is " + smallest + ".");
}

Words Reduce::summary(const Run& run) const {
  if (!answer.conclusive) return {inconclusive_sentence(answer)};
  const Words fresh =
      answer.fresh_arm < 0 ? Words{} : Words{fresh_sentence(run.arms.at(answer.fresh_arm), run.confidence)};
  if (answer.minimal.empty())
    return concat({{"The fault needs none of them: it shows with the target alone."}, fresh});
  Words sentences{fmt::format("The fault needs {}: {} of {}.", join(answer.minimal, ", then "),
                              answer.minimal.size(), answer.items.size())};
  if (answer.order_matters == true) {
    add_to(sentences, "The order matters: {} is clean.", join(answer.clean_order, ", then "));
  } else if (answer.minimal.size() > 1) {
    sentences.emplace_back(
        answer.order_matters ? "It faults in every order that was tried."
                             : "Whether the order matters is not known, since another order could not run.");
  }
  if (!answer.unproven.empty()) {
    add_to(sentences,
           "Without {} the rest could not run, so that may be needed only to get as far as the fault.",
           join(answer.unproven, " or "));
  }
  add_to(sentences, "A set was called clean after {} passes.", answer.passes);
  return concat({sentences, fresh});
}

Words Reduce::local_notes() const {
  return answer.conclusive ? Words{"The minimal script is " + answer.script_file.string()} : Words{};
}

Json Reduce::fields(const Run& run) const {
  Json json = reduction_json(answer);
  json["verified"] =
      answer.fresh_arm < 0 ? Json() : result_json(run.arms.at(answer.fresh_arm), run.confidence);
  return json;
}

void extend_baseline(const Reduction& reduction, std::int64_t trials, Plan& plan) {
  if (reduction.conclusive) throw InputError("the search has its answer, which more trials would not change");
  plan.cap = plan.cap.value_or(SameFault::usual_cap) + trials;
}

Json reduction_json(const Reduction& reduction) {
  return {{"items", reduction.items},
          {"minimal", reduction.conclusive ? Json(reduction.minimal) : Json()},
          {"order_matters", reduction.order_matters ? Json(*reduction.order_matters) : Json()},
          {"unproven", reduction.unproven},
          {"bug", text_or_null(reduction.bug)},
          {"signature", text_or_null(reduction.signature)},
          {"passes", reduction.passes},
          {"script", text_or_null(reduction.script_file)},
          {"reason", text_or_null(reduction.reason)}};
}

}  // namespace crashrate
