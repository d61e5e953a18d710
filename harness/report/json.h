#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "model/run.h"

// The JSON that users' programs read. Fields may be added, but never changed or removed.
namespace crashrate {

using Json = nlohmann::ordered_json;

/// Puts `schema` before the fields, and writes the document out.
std::string json_document(const Json& fields);

template <typename Items, typename Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

/// null for an empty text.
Json revision_json(const std::optional<Revision>& revision);
Json text_or_null(const std::string& text);

Json library_json(const Library& library);

Json findings_json(const std::vector<Finding>& findings);

Json operator_json(const OperatorCall& call);

Json result_json(const Arm& arm, double confidence);
Json results_json(const Run& run);

Json differences_json(const std::vector<Difference>& differences);

Json trial_json(const TrialRecord& trial);

}  // namespace crashrate
