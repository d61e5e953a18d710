#pragma once

#include <nlohmann/json.hpp>

#include "workload/kind.h"

namespace crashrate {

/// What scripts and notebooks share: both are cut into statements.
class PythonKind : public WorkloadKind {
 public:
  bool runs_python(const Case& /*spec*/) const override { return true; }
  std::optional<Unit> unit() const override { return Unit::statements; }
  std::unique_ptr<Reducible> parts(const ReductionSite& site) const override;
};

/// Calls a function of python/reduce_script.py, under the original's Python. Throws Inconclusive.
nlohmann::json ask_parser(const ReductionSite& site, const std::string& function,
                          const nlohmann::json& arguments);

/// The case's script or notebook, with its arguments, parameters, variables, preloads and imports written
/// into it. `path` is for sys.path.
std::string written_out(const ReductionSite& site, const Case& spec, const Strings& path = {});

/// The case that runs such a text, once it is saved as `file`.
Case case_for_written(const ReductionSite& site, Case spec, const fs::path& file);

/// A source with only its preloads and imports written into it. This needs no Python to be installed.
std::string python_with_imports(std::string source, const Strings& preload, const Strings& imports);

}  // namespace crashrate
