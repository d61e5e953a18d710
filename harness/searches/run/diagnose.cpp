#include <csignal>

#include "environments/environment.h"
#include "explain/cause.h"
#include "explain/output.h"
#include "os/files.h"
#include "os/scratch.h"
#include "os/variables.h"
#include "searches/run/run_cases.h"

namespace crashrate {
namespace {

void allow_logs(const os::ScratchFolder& logs, Launch& launch) {
  if (launch.fence) launch.fence->writable.push_back(logs.path());
}

Diagnosis with_sanitizer(Campaign& campaign, int arm, std::int64_t number, Launch launch,
                         const fs::path& tool) {
  const os::ScratchFolder logs;
  allow_logs(logs, launch);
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
    const Strings lines = split(output, "\r\n");
    const std::string start = rerun.ending.message.substr(0, 40);
    const std::size_t at =
        std::ranges::find_if(lines, [&](const auto& line) { return contains(line, start); }) - lines.begin();
    diagnosis.report = excerpt(lines, at - std::min(at, context), std::min(at, context) + 1);
  }
  return diagnosis;
}

void name_kernel(Campaign& campaign, int arm, std::int64_t number, Launch launch, ArmDetails& details) {
  launch.environment["CUDA_LAUNCH_BLOCKING"] = "1";
  Diagnosis diagnosis;
  const auto sanitizer = find_compute_sanitizer(launch.environment);
  if (sanitizer) diagnosis = with_sanitizer(campaign, arm, number, launch, *sanitizer);
  if (diagnosis.kernel.empty()) diagnosis = with_blocking_launches(campaign, arm, number, launch);
  if (diagnosis.kernel.empty())
    details.notes.emplace_back(
        sanitizer ? "compute-sanitizer named no kernel in its rerun."
                  : "To name the kernel, put the CUDA toolkit's compute-sanitizer on the PATH.");
  details.diagnosis = diagnosis;
}

void name_bad_write(Campaign& campaign, int arm, std::int64_t number, Launch launch, ArmDetails& details) {
  const auto valgrind = os::find_program("valgrind", launch.environment);
  if (!valgrind) {
    details.notes.emplace_back(
        "--diagnose needs valgrind to name what damages the heap; put it on the PATH.");
    return;
  }
  const os::ScratchFolder logs;
  allow_logs(logs, launch);
  // Python's own allocator would hide its small blocks, and checking for values that were never set doubles
  // the time.
  launch.environment["PYTHONMALLOC"] = "malloc";
  // With a log file, valgrind puts its core beside that, and not in the working folder.
  launch.command.insert(
      launch.command.begin(),
      {*valgrind, "--quiet", "--vgdb=no", "--log-file=" + (logs.path() / "%p-%n.log").string(),
       "--trace-children=yes", "--undef-value-errors=no", "--leak-check=no", "--fair-sched=try",
       "--redzone-size=64", "--num-callers=24", "--xml=yes",
       "--xml-file=" + (logs.path() / "%p-%n.xml").string()});
  launch.options.trace = false;
  launch.options.timeout *= 50;
  const TrialRecord rerun = campaign.run_aside(arm, number, launch);
  Strings texts;
  for (const auto& log : os::glob(logs.path(), "*.xml")) texts.push_back(os::read_file(log));
  Diagnosis diagnosis = read_heap_report(texts);
  diagnosis.method = "valgrind";
  diagnosis.faulted_again = !diagnosis.error.empty() || is_fault(rerun.ending.outcome);
  if (diagnosis.error.empty() && rerun.ending.outcome != Outcome::passed && rerun.ending.signal != SIGSEGV &&
      rerun.ending.signal != SIGABRT) {
    add_to(details.notes,
           "Under valgrind the trial did not run as usual ({}{}{}), so that rerun says little.",
           name_of(rerun.ending.outcome), rerun.ending.message.empty() ? "" : ": ", rerun.ending.message);
  }
  details.diagnosis = diagnosis;
}

}  // namespace

bool may_be_heap(const Arm& arm, const Group& group) {
  const auto cause = cause_of(arm, group);
  return cause ? cause->kind == CauseKind::heap_corruption
               : group.ending.outcome == Outcome::crashed && group.ending.signal == SIGSEGV;
}

void diagnose(Campaign& campaign, int arm, const Arm& stored) {
  ArmDetails details = stored.details;
  auto group = std::ranges::find(stored.groups, Outcome::gpu_fault,
                                 [](const Group& one) { return one.ending.outcome; });
  const bool on_gpu = group != stored.groups.end();
  if (!on_gpu) group = std::ranges::find_if(stored.groups, std::bind_front(may_be_heap, std::cref(stored)));
  if (group != stored.groups.end()) {
    campaign.world().notify(fmt::format(
        "rerunning trial {} of {} to {}", group->first_trial, label(stored.spec),
        on_gpu ? "name the kernel" : "check its use of the heap, which takes up to 50 times as long"));
    Launch launch = campaign.launch_of(arm);
    launch.keeping = {};
    launch.provoker.clear();
    launch.environment.erase("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
    (on_gpu ? name_kernel : name_bad_write)(campaign, arm, group->first_trial, launch, details);
    if (details.diagnosis) details.diagnosis->bug = group->bug;
  } else if (stored.faults() > 0) {
    details.notes.emplace_back(
        "--diagnose reran nothing: no fault was on the GPU, or looks like damage to the heap.");
  }
  campaign.set_details(arm, details);
}

}  // namespace crashrate
