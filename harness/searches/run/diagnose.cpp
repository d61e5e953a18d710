#include <csignal>

#include "base/pattern.h"
#include "environments/environment.h"
#include "environments/packages.h"
#include "explain/cause.h"
#include "explain/mechanism.h"
#include "explain/output.h"
#include "explain/own_code.h"
#include "explain/owner.h"
#include "model/provocation.h"
#include "os/files.h"
#include "os/scratch.h"
#include "os/variables.h"
#include "report/phrases.h"
#include "searches/run/gpu_study.h"
#include "searches/run/run_cases.h"

namespace crashrate {
namespace {

void allow_logs(const os::ScratchFolder& logs, Launch& launch) {
  if (launch.fence) launch.fence->writable.push_back(logs.path());
}

/// A checker has seen the whole trial only if that passed or faulted. Empty if it did.
std::string obstacle_in(const Ending& rerun) {
  if (rerun.outcome == Outcome::passed || rerun.outcome == Outcome::crashed ||
      rerun.outcome == Outcome::gpu_fault)
    return "";
  if (rerun.outcome == Outcome::hung) return "it ran out of time";
  return fmt::format("it {}{}{}", describe(rerun, {}), rerun.message.empty() ? "" : ": ",
                     one_line(rerun.message, 200));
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
  if (diagnosis.kernel.empty()) diagnosis.obstacle = obstacle_in(rerun.ending);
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
  // Python's own allocator would hide its small blocks, but without the GIL it has no other.
  const Conditions& conditions = campaign.run().arms.at(arm).conditions;
  if (python_release(conditions.packages).ends_with('t')) {
    details.notes.emplace_back(
        "Valgrind cannot see into the objects of free-threaded Python, only into what libraries get from "
        "malloc.");
  } else {
    launch.environment["PYTHONMALLOC"] = "malloc";
  }
  // Checking for values that were never set doubles the time. With a log file, valgrind puts its core beside
  // that, and not in the working folder.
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
  if (diagnosis.error.empty()) {
    // It may have given up on one process of several.
    static const Pattern gave_up(
        "(?i)^.*(debuginfo reader|giving up|the 'impossible' happened|unrecognised instruction).*");
    std::string said = joined(rerun.output);
    for (const auto& log : os::glob(logs.path(), "*.log")) said += os::read_file(log);
    const auto complaint = gave_up.search(said);
    diagnosis.obstacle = complaint ? one_line(complaint->front(), 200) : obstacle_in(rerun.ending);
    if (texts.empty() && diagnosis.obstacle.empty()) diagnosis.obstacle = "it wrote no report";
  }
  details.diagnosis = diagnosis;
}

/// Reruns it with a variable that turns the crash into an exception.
Diagnosis with_variable(Campaign& campaign, int arm, std::int64_t number, Launch launch,
                        const std::string& name, const std::string& value) {
  launch.environment[name] = std::string(trim(value));
  const Ending ending = campaign.run_aside(arm, number, launch).ending;
  Diagnosis diagnosis{.method = name + "=" + std::string(trim(value)),
                      .faulted_again = is_fault(ending.outcome)};
  diagnosis.obstacle = obstacle_in(ending);
  if (ending.outcome != Outcome::failed || ending.exception.empty()) return diagnosis;
  diagnosis.obstacle.clear();
  diagnosis.error = diagnosis.report = ending.message;
  if (const auto place = location_of(ending, {})) diagnosis.line = {place->file, place->line};
  return diagnosis;
}

/// Python gives the very line, but may be too slow. Numba's own check gives the call.
bool name_bad_index(Campaign& campaign, int arm, std::int64_t number, const Launch& launch,
                    ArmDetails& details) {
  for (const auto* variable : {"NUMBA_DISABLE_JIT", "NUMBA_BOUNDSCHECK"}) {
    const Diagnosis found = with_variable(campaign, arm, number, launch, variable, "1");
    // Code that is written for Numba can fail in other ways without it.
    const bool is_its_mistake =
        found.error.starts_with("IndexError") || found.error.starts_with("RecursionError");
    details.diagnosis = is_its_mistake ? found
                                       : Diagnosis{.method = found.method,
                                                   .faulted_again = found.faulted_again,
                                                   .obstacle = found.obstacle + found.error};
    if (is_its_mistake) return true;
  }
  return false;
}

}  // namespace

Check check_for(const Arm& arm, const Group& group) {
  const Ending& ending = group.ending;
  if (ending.outcome == Outcome::gpu_fault) return Check::kernel;
  const bool is_wrong = ending.outcome == Outcome::wrong_result || ending.outcome == Outcome::failed;
  if (is_wrong && group.role == Role::fault && acts_on_gpu(arm.spec.options.provoke)) return Check::gpu_lever;
  if (ending.outcome != Outcome::crashed || !ending.sanitizer.empty()) return Check::none;
  const auto cause = cause_of(arm, group);
  if (cause && cause->kind == CauseKind::crash_in_test_report) return Check::failed_test;
  const bool may_be_heap = cause ? cause->kind == CauseKind::heap_corruption : ending.signal == SIGSEGV;
  if (uses_numba(ending) && (may_be_heap || is_in_generated_code(ending))) return Check::compiled_python;
  return may_be_heap ? Check::heap : Check::none;
}

void diagnose(Campaign& campaign, int arm, const Arm& stored) {
  ArmDetails details = stored.details;
  const auto check_of = std::bind_front(check_for, std::cref(stored));
  auto group = std::ranges::find(stored.groups, Check::kernel, check_of);
  if (group == stored.groups.end())
    group =
        std::ranges::find_if(stored.groups, [&](const Group& one) { return check_of(one) != Check::none; });
  if (group == stored.groups.end()) {
    if (stored.faults() > 0)
      details.notes.emplace_back("--diagnose reran nothing: no checker fits these faults.");
    campaign.set_details(arm, details);
    return;
  }

  constexpr std::array aims{"",
                            "name the kernel",
                            "see the test's failure",
                            "check the functions that Numba compiles",
                            "check its use of the heap, which takes up to 50 times as long",
                            "find the lines whose work on the GPU goes wrong"};
  const Check check = check_of(*group);
  const std::int64_t number = group->first_trial;
  campaign.world().notify(fmt::format("rerunning trial {} of {} to {}", number, label(stored.spec),
                                      aims.at(static_cast<std::size_t>(check))));
  Launch launch = campaign.launch_of(arm);
  launch.keeping = {};
  launch.provoker.clear();
  launch.recorder.clear();
  launch.environment.erase("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
  if (check == Check::gpu_lever) {
    details.diagnosis = study_on_gpu(campaign, arm, stored, *group);
  } else if (check == Check::kernel) {
    name_kernel(campaign, arm, number, launch, details);
  } else if (check == Check::failed_test) {
    const std::string options = launch.environment["PYTEST_ADDOPTS"] + " --tb=native --assert=plain";
    details.diagnosis = with_variable(campaign, arm, number, launch, "PYTEST_ADDOPTS", options);
  } else if (check == Check::heap || (!name_bad_index(campaign, arm, number, launch, details) &&
                                      !is_in_generated_code(group->ending))) {
    name_bad_write(campaign, arm, number, launch, details);
  }
  if (details.diagnosis) details.diagnosis->bug = group->bug;
  campaign.set_details(arm, details);
}

}  // namespace crashrate
