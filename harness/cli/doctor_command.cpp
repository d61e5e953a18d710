#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "provision/checkup.h"
#include "provision/provisioner.h"
#include "report/phrases.h"
#include "report/text.h"

namespace crashrate {
namespace {

std::string machine_text(const Checkup& checkup) {
  const GpuInventory& inventory = checkup.inventory;
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value) {
    text += fmt::format("{:<18} {}\n", name, value);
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
  const Variables purposes{{"py-spy", "missing; `pip install py-spy` adds Python frames to stacks"},
                           {"compute-sanitizer", "missing; with it, --diagnose can name a faulting kernel"}};
  for (const auto& [tool, path] : checkup.tools) add(tool, path.empty() ? purposes.at(tool) : path);
  add("core pattern", checkup.core_pattern);
  return text;
}

std::string libraries_text(const Checkup& checkup) {
  if (checkup.libraries.empty()) return "\nNo CUDA library is on the search paths or in the environment.\n";
  std::string text = "\nCUDA libraries. * wins in a plain program, and T when torch is the first to ask.\n";
  for (const auto& [soname, copies] : checkup.libraries) {
    text += soname + "\n";
    for (const auto& copy : copies) {
      text += fmt::format("  {}{} {}\n", copy.wins ? '*' : ' ', copy.wins_for_torch ? 'T' : ' ',
                          describe(copy.library));
    }
  }
  return text;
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

class DoctorCommand final : public Command {
 public:
  void declare(Flags& flags) override { case_flags_.declare(flags, {"environment", "env"}); }

  ExitCode execute(const Invocation& invocation) override {
    std::vector<Case> given(1);
    case_flags_.apply(given);
    const auto refuse = [](const std::string&) {
      throw InputError("that environment is not built; `crashrate run` builds it");
    };
    const auto [environment, hold] = Provisioner({say, refuse}).environment_for(given[0]);

    const Checkup checkup = check_up(environment);
    std::string text = machine_text(checkup) + libraries_text(checkup) + "\n";
    for (const auto& finding : checkup.findings) text += finding_text(finding, Detail::full);
    if (checkup.findings.empty())
      text += "No conflict follows from these alone. `crashrate run` checks what is really loaded.\n";
    present(invocation, text, checkup_json(checkup));
    return ExitCode::as_expected;
  }

 private:
  CaseFlags case_flags_;
};

}  // namespace

std::unique_ptr<Command> doctor_command() {
  return std::make_unique<DoctorCommand>();
}

}  // namespace crashrate
