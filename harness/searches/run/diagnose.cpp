#include <fmt/ranges.h>

#include "environments/environment.h"
#include "explain/output.h"
#include "os/files.h"
#include "os/scratch.h"
#include "searches/run/run_cases.h"

namespace crashrate {
namespace {

Diagnosis with_sanitizer(Campaign& campaign, int arm, std::int64_t number, Launch launch,
                         const std::filesystem::path& tool) {
  const os::ScratchFolder logs;
  launch.command.insert(launch.command.begin(),
                        {tool, "--tool", "memcheck", "--target-processes", "all", "--report-api-errors", "no",
                         "--print-limit", "1", "--log-file", logs.path() / "%p.log"});
  launch.options.trace = false;
  launch.options.timeout *= 10;
  const TrialRecord rerun = campaign.run_aside(arm, number, launch);
  std::string text;
  for (const auto& log : os::glob(logs.path(), "*.log")) text += os::read_file(log);
  Diagnosis diagnosis = read_kernel_report(text + joined(rerun.output));
  diagnosis.method = "compute-sanitizer";
  diagnosis.faulted_again = true;
  return diagnosis;
}

Diagnosis with_blocking_launches(Campaign& campaign, int arm, std::int64_t number, const Launch& launch) {
  const TrialRecord rerun = campaign.run_aside(arm, number, launch);
  const std::string output = joined(rerun.output);
  Diagnosis diagnosis = read_kernel_report(output);
  diagnosis.method = "blocking launches";
  diagnosis.faulted_again = rerun.ending.outcome == Outcome::gpu_fault;
  if (diagnosis.kernel.empty() && diagnosis.faulted_again) {
    // The error is now raised by the call that launched the kernel, so the traceback before it is the answer.
    constexpr std::size_t context = 12;
    const Words lines = split(output, "\r\n");
    const std::string start = rerun.ending.message.substr(0, 40);
    const std::size_t at =
        std::ranges::find_if(lines, [&](const auto& line) { return contains(line, start); }) - lines.begin();
    diagnosis.report = excerpt(lines, at - std::min(at, context), std::min(at, context) + 1);
  }
  return diagnosis;
}

}  // namespace

void diagnose(Campaign& campaign, int arm, const Arm& stored) {
  ArmDetails details = stored.details;
  const auto group = std::ranges::find(stored.groups, Outcome::gpu_fault,
                                       [](const Group& one) { return one.ending.outcome; });
  if (group == stored.groups.end()) {
    if (stored.tally.of(Role::fault) == 0) return;
    details.notes.emplace_back(
        "--diagnose reran nothing: no fault was on the GPU, so there is no kernel to name.");
    campaign.set_details(arm, details);
    return;
  }
  campaign.world().notify(
      fmt::format("rerunning trial {} of {} to name the kernel", group->first_trial, label(stored.spec)));
  Launch launch = campaign.launch_of(arm);
  launch.environment["CUDA_LAUNCH_BLOCKING"] = "1";
  launch.keeping = {};

  Diagnosis diagnosis;
  const auto sanitizer = find_compute_sanitizer(launch.environment);
  if (sanitizer) diagnosis = with_sanitizer(campaign, arm, group->first_trial, launch, *sanitizer);
  if (diagnosis.kernel.empty()) diagnosis = with_blocking_launches(campaign, arm, group->first_trial, launch);
  if (diagnosis.kernel.empty()) {
    details.notes.emplace_back(
        sanitizer ? "compute-sanitizer named no kernel in its rerun."
                  : "To name the kernel, put the CUDA toolkit's compute-sanitizer on the PATH.");
  }
  details.diagnosis = diagnosis;
  campaign.set_details(arm, details);
}

}  // namespace crashrate
