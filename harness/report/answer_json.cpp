#include "report/answer_json.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "report/answer_text.h"
#include "report/bisection_text.h"

namespace crashrate {
namespace {

Json pairing_json(const Run& run, const Pairing& pairing) {
  return {
      {"a", pairing.a},
      {"b", pairing.b},
      {"verdict", name_of(pairing.verdict)},
      {"pairs", pairing.pairs},
      {"only_a", pairing.only_a},
      {"only_b", pairing.only_b},
      {"set_aside", pairing.set_aside},
      {"libraries", differences_json(library_differences(run.arms.at(pairing.a), run.arms.at(pairing.b)))}};
}

Json reduction_json(const Reduction& reduction) {
  return {{"items", reduction.items},
          {"minimal", reduction.conclusive ? Json(reduction.minimal) : Json()},
          {"order_matters", reduction.order_matters ? Json(*reduction.order_matters) : Json()},
          {"unproven", reduction.unproven},
          {"signature", text_or_null(reduction.signature)},
          {"passes", reduction.passes},
          {"script", text_or_null(reduction.script_file)},
          {"reason", text_or_null(reduction.reason)}};
}

Json change_json(const Run& run, const Bisection& bisection, const Change& change) {
  return {{"kind", name_of(change.kind)},
          {"before", bisection.versions.at(change.before).name},
          {"after", bisection.versions.at(change.after).name},
          {"posterior", bisection.posterior},
          {"gap", gap_of(bisection, change)},
          {"packages", differences_json(packages_across(run, bisection, change))},
          {"confirmation", change.confirmation ? pairing_json(run, *change.confirmation) : Json()}};
}

Json bisection_json(const Run& run, const Bisection& bisection) {
  Json json{{"changes", Json::array()},
            {"versions", Json::array()},
            {"posterior", bisection.posterior},
            {"warnings", bisection.warnings},
            {"reason", text_or_null(bisection.reason)}};
  for (const auto& change : bisection.changes) json["changes"].push_back(change_json(run, bisection, change));
  for (std::size_t index = 0; const auto& row : bisection.versions) {
    Json version{{"name", row.name},
                 {"set_aside", text_or_null(row.set_aside)},
                 {"mapped", row.confirmed},
                 {"known_before", row.earlier},
                 {"change_here", row.change_here}};
    version.update(
        result_json(row.arm < 0 ? Arm{run.plan.cases.at(index), {}, Stop::adaptive} : run.arms.at(row.arm),
                    run.confidence));
    json["versions"].push_back(version);
    ++index;
  }
  return json;
}

/// A search between two environments, or any that was killed before it could store an answer.
Json other_bisection_json(const Run& run) {
  Json json{{"changes", Json::array()}, {"versions", Json::array()}};
  if (const auto guilty = guilty_differences(run); !guilty.empty()) {
    json["changes"].push_back({{"kind", "introduced"},
                               {"before", "good"},
                               {"after", "bad"},
                               {"posterior", nullptr},
                               {"packages", differences_json(guilty)}});
  }
  for (const auto& arm : run.arms) {
    json["versions"].push_back(result_json(arm, run.confidence));
    json["versions"].back()["name"] = arm.spec.variant;
  }
  return json;
}

}  // namespace

Json differences_json(const std::vector<Difference>& differences) {
  Json array = Json::array();
  for (const auto& [name, before, after] : differences) {
    array.push_back({{"name", name}, {"before", text_or_null(before)}, {"after", text_or_null(after)}});
  }
  return array;
}

Json report_json(const Run& run) {
  Json json = run_json(run);
  if (run.plan.reported && !run.arms.empty()) {
    json["reproduced"] = run.arms.front().tally.of(Role::fault) > 0 && run.plan.reported->faults > 0;
    json["differences"] = differences_json(replay_differences(*run.plan.reported, run.arms.front()));
  }
  if (!is_search(run)) return json;
  json["verdict"] = answer_verdict(run);
  json["summary"] = fmt::format("{}", fmt::join(answer_sentences(run), " "));
  if (run.kind == "compare") {
    json["arms"] = Json(json["results"]);
    json["comparisons"] = Json::array();
    for (const auto& pairing : run.answer.pairings) json["comparisons"].push_back(pairing_json(run, pairing));
  }
  if (run.kind == "bisect") {
    json["trials"] = trials_in(run);
    json.update(run.answer.bisection ? bisection_json(run, *run.answer.bisection)
                                     : other_bisection_json(run));
  }
  if (run.answer.reduction) json.update(reduction_json(*run.answer.reduction));
  return json;
}

}  // namespace crashrate
