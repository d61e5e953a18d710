#include "report/answer_json.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "report/answer_text.h"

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
  if (run.kind == "run") return json;
  json["verdict"] = answer_verdict(run);
  json["summary"] = fmt::format("{}", fmt::join(answer_sentences(run), " "));
  if (run.kind == "compare") {
    json["arms"] = Json(json["results"]);
    json["comparisons"] = Json::array();
    for (const auto& pairing : run.answer.pairings) json["comparisons"].push_back(pairing_json(run, pairing));
  }
  if (run.answer.reduction) json.update(reduction_json(*run.answer.reduction));
  return json;
}

}  // namespace crashrate
