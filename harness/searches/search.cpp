#include "searches/search.h"

#include <random>

#include "environments/git.h"
#include "prepare/build.h"
#include "report/estimate.h"
#include "searches/provoke/provoke.h"
#include "stats/interval.h"

namespace crashrate {

std::string new_run_id(Seconds now) {
  return fmt::format("{}-{:06x}", format_time(now, "%Y%m%d-%H%M%S"), std::random_device()() >> 8);
}

std::multimap<std::string, std::unique_ptr<Search> (*)()>& known_searches() {
  static std::multimap<std::string, std::unique_ptr<Search> (*)()> searches;
  return searches;
}

std::unique_ptr<Search> load_search(const Run& run) {
  try {
    for (const auto& [command, make] : known_searches()) {
      if (command != run.search.kind) continue;
      auto search = make();
      search->load(run.search);
      if (search->owns_plan()) return search;
    }
  } catch (const std::exception& error) {
    throw Error("the run {} is damaged in its store: {}", run.id, one_line(error.what(), 200));
  }
  throw Error("the run {} was made by `{}`, which this release does not have; upgrade crashrate", run.id,
              one_line(run.search.kind, 40));
}

std::string hold_to_output_of(const Case& first, Campaign& campaign, std::vector<Case>& cases) {
  if (first.options.check_output.empty() || !first.options.provoke.empty() || first.counting.has_own_output ||
      first.counting.usual_output)
    return "";
  UsualOutput usual = campaign.usual_output_of(first);
  if (!usual.problem.empty()) return fmt::format("for {}, {}", label(first), usual.problem);
  usual.source = label(first);
  for (auto& spec : cases) {
    if (spec.options.check_output == first.options.check_output && spec.options.provoke.empty())
      spec.counting.usual_output = usual;
  }
  return "";
}

Run Search::new_run(Strings command_line, double confidence) {
  // With a 30-bit base, every trial's seed fits the 32 bits that NumPy and others accept.
  std::random_device random;
  const std::int64_t seed = random() >> 2;
  for (auto& spec : shared().cases) spec.schedule.seed = spec.schedule.seed.value_or(seed);
  require_separate_builds(shared().cases);
  shared().commit = revision_of(fs::current_path());
  const Seconds now = unix_now();
  return {new_run_id(now), now, std::move(command_line), CRASHRATE_VERSION, confidence, stored()};
}

void Search::carry_out(Campaign& campaign) {
  if (finished) return;
  campaign.require_same_code();
  try {
    settle_recipes(campaign, shared().cases, verdict().has_value());
    if (campaign.has_begun()) campaign.save_search(stored());
    finished = search(campaign);
  } catch (...) {
    if (campaign.has_begun()) campaign.save_search(stored());
    throw;
  }
  campaign.save_search(stored());
}

Run Search::carry_out_as_stage(Campaign& campaign, const std::string& name, Seconds budget) {
  Campaign stage = campaign.stage(name, stored());
  stage.limit_time(budget);
  load(stage.run().search);
  carry_out(stage);
  return stage.stored_run();
}

int Search::subject(const Run& run) const {
  const auto weight = [](const Arm& arm) {
    const std::int64_t faults = arm.faults();
    return std::tuple(faults > 0 && has_fair_rate(arm),
                      stats::clopper_pearson({faults, arm.tally.trials()}, 0.95).lower,
                      arm.tally.trials() > 0);
  };
  return static_cast<int>(std::ranges::max_element(run.arms, {}, weight) - run.arms.begin());
}

Status Search::status(const Run& run) const {
  const auto with = [&](Status status) { return std::ranges::count(run.arms, status, status_of); };
  if (!run.arms.empty() && with(Status::skipped) == std::ssize(run.arms)) return Status::skipped;
  if (verdict()) return verdict() == "inconclusive" ? Status::inconclusive : Status::passed;
  if (with(Status::failed) > 0) return Status::failed;
  return with(Status::inconclusive) > 0 ? Status::inconclusive : Status::passed;
}

bool Search::is_complete(const Run& run) const {
  return verdict() ? finished : std::ranges::none_of(run.arms, is_cut_short);
}

Strings Search::answer_in_words(const Run& run) const {
  Strings sentences = summary(run);
  const auto is_provoked = [](const Arm& arm) { return !arm.spec.options.provoke.empty(); };
  if (verdict() && !run.arms.empty() && std::ranges::all_of(run.arms, is_provoked))
    add_to(sentences, "Every trial was provoked with {}, so these are not the natural rates.",
           run.arms.front().spec.options.provoke);
  if (!run.arms.empty() && verdict() && run.arms.front().spec.counting.usual_output)
    add_to(sentences, "A result counts as wrong if it differs from that of {}.",
           run.arms.front().spec.counting.usual_output->source);
  return sentences;
}

Json Search::json(const Run& run) const {
  Json json{{"run", run.id},
            {"complete", is_complete(run)},
            {"kind", run.search.kind},
            {"started", format_time(run.started)},
            {"version", run.version},
            {"commit", revision_json(commit())},
            {"results", results_json(run)}};
  if (const auto word = verdict())
    json.update({{"verdict", *word}, {"summary", join(answer_in_words(run), " ")}});
  json.update(fields(run));
  return json;
}

Document Search::document(const Run& run, Detail detail) const {
  const bool shows_all = lists_every_arm() || detail == Detail::full || run.arms.size() < 2;
  const int best = shows_all ? 0 : subject(run);
  Document arms;
  for (int index = 0; const auto& arm : run.arms) {
    const bool stands_for_all = index++ == best && verdict_of(arm) == Verdict::faults;
    if (shows_all || stands_for_all) arms.push_back(arm_section(arm, run.confidence, detail));
  }
  return arms + sections(run, detail) + doc::paragraphs(concat({answer_in_words(run), local_notes()}));
}

bool Search::conclude(const Campaign& campaign, std::string& reason, const std::function<void()>& work) {
  wants_more = false;
  try {
    work();
    reason.clear();
  } catch (const TooFewTrials& obstacle) {
    reason = obstacle.what();
    wants_more = true;
  } catch (const OutOfTime& obstacle) {
    reason = obstacle.what();
    return false;
  } catch (const Inconclusive& obstacle) {
    reason = obstacle.what();
  }
  return reason.empty() || !campaign.is_out_of_time();
}

NextStep Search::step_after_obstacle(std::int64_t more) const {
  if (wants_more) return {"to give it more trials", more};
  return {"more trials would not help; mend what the reason names, and start a new run"};
}

}  // namespace crashrate
