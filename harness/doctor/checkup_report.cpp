#include "doctor/checkup.h"
#include "report/phrases.h"

namespace crashrate {

Document checkup_document(const Checkup& checkup) {
  const GpuInventory& inventory = checkup.inventory;
  doc::Table machine;
  const auto add = [&](const std::string& name, const std::string& value) {
    machine.rows.push_back({{name}, {value}});
  };
  add("driver", inventory.cuda_version == 0 ? "none"
                                            : fmt::format("{}, for CUDA up to {}", inventory.driver,
                                                          cuda_release(inventory.cuda_version)));
  for (const auto& gpu : inventory.gpus)
    add("GPU " + gpu.selector, fmt::format("{}, {} GiB", gpu.name, gpu.memory_bytes >> 30));
  if (inventory.gpus.empty()) add("GPU", "none: " + inventory.problem);
  add("environment", checkup.environment.empty() ? "none is active" : checkup.environment);
  add("tracing",
      checkup.trace_refusal.empty() ? "works" : "rates only, with no stacks: " + checkup.trace_refusal);
  const Variables purposes{{"compute-sanitizer", "missing; with it, --diagnose can name a faulting kernel"}};
  for (const auto& [tool, path] : checkup.tools) add(tool, path.empty() ? purposes.at(tool) : path);
  add("core pattern", checkup.core_pattern);

  Document libraries;
  for (const auto& [soname, copies] : checkup.libraries) {
    doc::Code lines;
    for (const auto& copy : copies)
      lines.text += fmt::format("{}{} {}\n", copy.wins ? '*' : ' ', copy.wins_for_torch ? 'T' : ' ',
                                describe(copy.library));
    libraries.push_back(doc::item(soname, {lines}));
  }
  Document document{
      machine,
      doc::item(libraries.empty()
                    ? "No CUDA library is on the search paths or in the environment."
                    : "CUDA libraries. * wins in a plain program, and T when torch is the first to ask.",
                libraries)};
  for (const auto& finding : checkup.findings) document.push_back(conflict_item(finding, Detail::full));
  if (checkup.findings.empty())
    document.emplace_back(
        doc::Text{"No conflict follows from these alone. `crashrate run` checks what is really loaded."});
  return document;
}

Json checkup_json(const Checkup& checkup) {
  const GpuInventory& inventory = checkup.inventory;
  Json gpus = Json::array();
  for (const auto& gpu : inventory.gpus)
    gpus.push_back({{"name", gpu.name}, {"selector", gpu.selector}, {"memory_bytes", gpu.memory_bytes}});
  Json libraries = Json::array();
  for (const auto& [soname, copies] : checkup.libraries) {
    for (const auto& copy : copies) {
      libraries.push_back(library_json(copy.library));
      libraries.back().update({{"name", soname},
                               {"found_in", copy.found_in},
                               {"wins", copy.wins},
                               {"wins_for_torch", copy.wins_for_torch}});
    }
  }
  Json tools;
  for (const auto& [tool, path] : checkup.tools) tools[tool] = text_or_null(path);
  return {{"driver", text_or_null(inventory.driver)},
          {"driver_cuda", inventory.cuda_version == 0 ? Json() : Json(cuda_release(inventory.cuda_version))},
          {"gpus", gpus},
          {"gpu_problem", text_or_null(inventory.problem)},
          {"environment", text_or_null(checkup.environment)},
          {"trace", checkup.trace_refusal.empty()},
          {"trace_problem", text_or_null(checkup.trace_refusal)},
          {"tools", tools},
          {"core_pattern", checkup.core_pattern},
          {"libraries", libraries},
          {"findings", findings_json(checkup.findings)}};
}

}  // namespace crashrate
