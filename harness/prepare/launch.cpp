#include "prepare/launch.h"

#include "base/pattern.h"
#include "inspect/elf_file.h"
#include "inspect/tracers.h"
#include "model/provocation.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/variables.h"
#include "privacy/secrets.h"
#include "shipped/shipped.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

void require_dynamic(const Launch& launch, std::string_view purpose = "") {
  const auto program = os::find_program(launch.command.front(), launch.environment);
  if (program && os::starts_with_bytes(*program, "\177ELF") && read_linkage(*program).needed.empty())
    throw InputError("{} is linked statically, so nothing can be preloaded into it{}", program->string(),
                     purpose);
}

std::string obstacle_to_tracing(const Launch& launch, const Machine& machine) {
  const auto program = os::find_program(launch.command.front(), launch.environment);
  if (!machine.trace_refusal.empty() || !program) return machine.trace_refusal;
  const std::string name = program->filename();
  if (is_tracer(*program) || preloads_tracer(launch.environment))
    return name + " uses ptrace itself, and a process can have only one tracer";
  return is_privileged(*program) ? name + " could not change its user if it were traced" : "";
}

/// Without stacks such a match could never hold, and the case would look free of its fault.
void require_no_stacks(const Case& spec, const std::string& obstacle) {
  if (!contains(spec.counting.match, MatchKind::frame, &Match::kind)) return;
  const auto message =
      fmt::format("a frame: match needs stacks, but {}; use --match signal: or text: instead", obstacle);
  if (spec.options.trace) throw Unavailable("{}", message);
  throw InputError("{}: {}", label(spec), message);
}

void require_separate_cores(const Case& spec, int jobs) {
  const std::string pattern = spec.after_fault.core && jobs > 1 ? os::core_pattern() : "|";
  if (!pattern.starts_with('|') && !os::cores_are_told_apart() &&
      (!spec.work.directory.empty() || pattern.starts_with('/')))
    throw InputError("with --core, trials at once would overwrite each other's file \"{}\"; use -j 1",
                     pattern);
}

Strings first_notes(const Case& spec, const std::string& obstacle) {
  Strings notes;
  if (spec.options.fast_start)
    notes.emplace_back(
        "--fast-start gives each trial one GPU queue and one OpenMP thread, which can move a rate or hide a "
        "race. This result does not hold without it.");
  if (!obstacle.empty())
    add_to(notes,
           "There are no stacks and no conflicts, and crashes in child processes are not detected: {}.",
           obstacle);
  if (const auto pattern = os::core_pattern(); spec.after_fault.core && pattern.starts_with('|'))
    add_to(notes,
           "--core cannot keep cores here, because the kernel hands them to {}; look for them there, as with "
           "coredumpctl.",
           split(pattern, "| ").at(0));
  return notes;
}

/// An older driver may not know the flags, and would then write all of the GPU's memory.
constexpr int dump_flags_since = 12050;

/// Without its progress lines, the driver's abort looks like a crash on the host.
void ask_for_gpu_dumps(const Conditions& conditions, Launch& launch) {
  Variables& variables = launch.environment;
  if (launch.options.gpu_dump) {
    variables["CUDA_ENABLE_COREDUMP_ON_EXCEPTION"] = "1";
    variables.try_emplace("CUDA_COREDUMP_GENERATION_FLAGS", small_dump_flags);
    if (conditions.driver_cuda < dump_flags_since)
      variables.try_emplace("CUDA_ENABLE_LIGHTWEIGHT_COREDUMP", "1");
    if (!variables.contains("CUDA_COREDUMP_FILE"))
      launch.per_trial["CUDA_COREDUMP_FILE"] = fmt::format("{{tmp}}/{}", gpu_dump_name);
  }
  if (os::lookup(variables, "CUDA_ENABLE_COREDUMP_ON_EXCEPTION") == "1")
    variables["CUDA_COREDUMP_SHOW_PROGRESS"] = "1";
}

void record_gpu_work(const Counting& counting, const Conditions& conditions, Launch& launch) {
  const bool is_off = os::lookup(launch.environment, "CRASHRATE_LAUNCHES") == "off";
  if (acts_on_gpu(launch.options.provoke) && (is_off || !launch.has_gpu))
    throw Unavailable("{} needs {}", launch.options.provoke,
                      is_off ? "the recorder, which CRASHRATE_LAUNCHES=off leaves out" : "a GPU");
  if (!launch.has_gpu || is_off) return;
  launch.recorder = preloadable(shipped_root() / recorder_file);
  const auto is_about_dumps = [](const auto& variable) {
    return variable.first.starts_with("CUDA_") && contains(variable.first, "COREDUMP");
  };
  // The driver aborts the process, which then never prints or raises the error that a match may be for.
  const auto may_need_error = [](const Match& match) {
    return match.kind == MatchKind::text || match.kind == MatchKind::exception;
  };
  launch.dumps_when_traced = conditions.driver_cuda >= dump_flags_since &&
                             std::ranges::none_of(launch.environment, is_about_dumps) &&
                             std::ranges::none_of(counting.match, may_need_error) &&
                             std::ranges::none_of(counting.allow, may_need_error);
}

}  // namespace

Launch launch_for(const Case& spec, Strings command, const Variables& variables, const Conditions& conditions,
                  const Machine& machine) {
  Launch launch{.command = std::move(command),
                .environment = variables,
                .directory = spec.work.directory,
                .options = conditions.options,
                .reached = spec.counting.reached,
                .match = spec.counting.match,
                .has_gpu = conditions.gpus > 0,
                .keeping = {.collect = spec.after_fault.collect,
                            .core = spec.after_fault.core,
                            .limit = spec.after_fault.keep_limit},
                .input = spec.work.input,
                .skipped = spec.counting.skipped,
                .lists_tests = spec.work.lists_tests};
  for (auto& word : launch.command) word = with_literal_paths(word, spec);
  for (const auto& [name, value] : variables_of(spec)) {
    if (contains(value, "{")) launch.per_trial[name] = value;
  }
  launch.pinned_seed = os::lookup(spec.work.env, "CRASHRATE_SEED");
  if (!to_integer(launch.pinned_seed)) launch.pinned_seed.clear();
  // A later `report` may not have these variables, and then could not know their values.
  Variables inherited = variables;
  for (const auto& [name, value] : spec.work.env) inherited.erase(name);
  launch.secrets = secret_values(inherited);
  if (!os::is_same_file(os::lookup(variables, "PWD"), launch.directory))
    launch.environment["PWD"] = launch.directory;
  ask_for_gpu_dumps(conditions, launch);
  if (!launch.options.provoke.empty()) {
    // A bundle's recipe has not been checked yet.
    parse_recipe(launch.options.provoke);
    require_dynamic(launch, " to provoke it");
    launch.provoker = preloadable(shipped_root() / provoker_file);
  }
  // A source's host loads them itself.
  if (const Strings& preload = conditions.preload; !spec.work.command.empty() && !preload.empty()) {
    require_dynamic(launch);
    for (auto index = preload.size(); index > 0; --index)
      os::prepend(launch.environment, "LD_PRELOAD", preloadable(preload[index - 1]));
  }
  for (const auto* matches : {&spec.counting.match, &spec.counting.allow}) {
    for (const auto& match : *matches) {
      if (match.kind == MatchKind::text) launch.watched_texts.push_back(match.value);
    }
  }
  if (!launch.options.check_output.empty()) launch.environment["CRASHRATE_WHOLE_LINES"] = "1";
  if (!launch.options.check_output.empty() || launch.options.check_nan || acts_on_gpu(launch.options.provoke))
    launch.python_hooks = shipped_root() / python_hooks_folder;
  if (!Pattern::problem_in(launch.options.check_output).empty())
    throw InputError("{} has no regular expression to check its output with", label(spec));
  record_gpu_work(spec.counting, conditions, launch);
  for (int index = 0; index < conditions.gpus_spread_over; ++index)
    launch.gpus.push_back(machine.inventory.gpus.at(index).selector);
  return launch;
}

Strings settle_watching(const Case& spec, const Machine& machine, int jobs, Launch& launch) {
  const std::string obstacle = spec.options.trace ? obstacle_to_tracing(launch, machine) : "--trace is off";
  launch.options.trace = obstacle.empty();
  if (!launch.options.trace) require_no_stacks(spec, obstacle);
  require_separate_cores(spec, jobs);
  return first_notes(spec, obstacle);
}

}  // namespace crashrate
