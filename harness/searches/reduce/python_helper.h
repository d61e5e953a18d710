#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "campaign/campaign.h"

namespace crashrate {

/// How the original is started. A resumed run may have older arms before it.
const Launch& first_launch(const Campaign& campaign);

/// Calls a function of python/reduce_script.py, under the original's Python. Throws Inconclusive.
nlohmann::json ask_parser(const Campaign& campaign, const std::string& function,
                          const nlohmann::json& arguments);

/// The case's script or notebook, with its arguments, parameters, variables, preloads and imports written
/// into it. `path` is for sys.path.
std::string written_out(const Campaign& campaign, const Case& spec, const Words& path = {});

/// The case that runs such a text, once it is saved as `file`.
Case case_for_written(Case spec, const std::filesystem::path& file);

}  // namespace crashrate
