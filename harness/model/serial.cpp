#include "model/serial.h"

#include <utility>

#include "base/pattern.h"
#include "model/launch.h"
#include "model/machine.h"
#include "model/run.h"
#include "model/sighting.h"
#include "model/snapshot.h"
#include "model/stored_fields.h"

namespace crashrate {

// The store has each of the next three as one string, which the id of a run's conditions is made from too.

namespace {

/// The pattern's groups, after the whole. Text of another shape is all in the first.
Strings parts_of(const nlohmann::json& stored, const Pattern& shape) {
  const auto text = stored.get<std::string>();
  return shape.search(text).value_or(Strings{text, text, "", ""});
}

int line_number(const std::string& text) {
  return static_cast<int>(to_integer(text).value_or(0));
}

}  // namespace

void to_json(nlohmann::json& out, const SourceLine& source) {
  out = to_string(source);
}

void from_json(const nlohmann::json& in, SourceLine& source) {
  const auto text = in.get<std::string>();
  const auto colon = text.rfind(':');
  source = {text.substr(0, colon), line_number(text.substr(colon + 1))};
}

void visit_texts(SourceLine& source, TextVisitor& visitor) {
  visit_texts(source.file, visitor);
}

void to_json(nlohmann::json& out, const CodePlace& place) {
  out = to_string(place);
}

void from_json(const nlohmann::json& in, CodePlace& place) {
  static const Pattern shape(R"(^([^ ]*|[^(]*) \((.*):(-?[0-9]+)\)$)");
  const Strings parts = parts_of(in, shape);
  place = {parts[1], parts[2], line_number(parts[3])};
}

void visit_texts(CodePlace& place, TextVisitor& visitor) {
  visit_texts(place.function, visitor);
  visit_texts(place.file, visitor);
}

inline void to_json(nlohmann::json& out, const Library& library) {
  out = {{"path", library.path}, {"version", library.version}, {"package", owner_text(library)}};
}

inline void from_json(const nlohmann::json& in, Library& library) {
  static const Pattern shape(R"(^([^ ]*) (.*) \(([^(]*)\)$)");
  library = {in.value("path", ""), in.value("version", "")};
  if (in.value("package", "").empty()) return;
  const Strings parts = parts_of(in.at("package"), shape);
  library.package = {parts[1], parts[2], parts[3]};
}

inline void visit_texts(Library& library, TextVisitor& visitor) {
  visit_texts(library.path, visitor);
}

STORED_FIELDS(UsualLine, text, values, allowed)
STORED_FIELDS(UsualOutput, lines, trials, is_noisy, problem, sets_aside, source)
STORED_FIELDS(WrongLine, number, usual, seen, is_wording)
STORED_FIELDS(NanReport, reached, file, line, call, is_blank, has_others, has_unseen_code)
STORED_FIELDS(Match, kind, value, symptom)
STORED_FIELDS(Gate, kind, rate, other_rate)
STORED_FIELDS(GateResult, verdict, signature)
STORED_FIELDS(Requirements, python, channels, conda, pip, forced, pip_is_complete, variables, remarks,
              constraints, lock)
STORED_FIELDS(Package, name, version, manager, build, channel, source)
STORED_FIELDS(Checkout, repository, commit, build, carried, built_for, runs_at_top)
STORED_FIELDS(Build, command, folder, notes, unpacked)
#define KEY(Type, key, ...) , key
#define FIELDS_FROM(...) STORED_FIELDS(__VA_ARGS__)
FIELDS_FROM(TrialOptions CRASHRATE_TRIAL_OPTIONS(KEY))
STORED_FIELDS(DraftBuild, folder, prelude, is_checked)
STORED_FIELDS(Serving, client, ready, items)
STORED_FIELDS(Workload, directory, source, command, params, env, imports, preload, uses, gpu, arguments,
              input, place, pinned, serving, draft, lists_tests, has_given_jobs)
STORED_FIELDS(Software, environment, python, varied_package, varied_files, checkout, build)
STORED_FIELDS(Schedule, trials, until_fault, gate, searched, extended, time_budget, seed, spread, impatient)
STORED_FIELDS(Counting, expect, match, allow, reached, suspect_line, usual_output, has_own_output, skipped)
STORED_FIELDS(AfterFault, diagnose, collect, core, repeat_device_faults, keep_limit)
STORED_FIELDS(Fencing, is_wanted, is_up, writable, allows_network, fills_caches, kind)
STORED_FIELDS(FencePlan, kind, writable, allows_network, project, shown_file, shown_place)
STORED_FIELDS(Finding, kind, problem, libraries, advice)
STORED_FIELDS(Examination, libraries, findings)
STORED_FIELDS(Source, path, text)
STORED_FIELDS(UntracedCheck, run, faults, trials, differs)
STORED_FIELDS(Gpu, name, selector, memory_bytes, uuid, capability)
STORED_FIELDS(GpuInventory, gpus, driver, cuda_version, problem)
STORED_FIELDS(Machine, name, inventory, kernel, cpu, cpus, load, trace_refusal)
STORED_FIELDS(KeptFileRules, folder, collect, core, limit, spool)
STORED_FIELDS(Footprint, modules, memory)
STORED_FIELDS(WarmStart, host, footprint)
STORED_FIELDS(Launch, command, environment, per_trial, directory, options, reached, match, watched_texts,
              gpus, has_gpu, provoker, keeping, input, project, fence, secrets, watches_files,
              chooses_hash_seed, pinned_seed, recorder, dumps_when_traced, traces_gpu, python_hooks,
              usual_output, lists_tests, is_server, skipped, footprint, warm)
STORED_FIELDS(TrialRequest, sequence, arm, number, seed)
STORED_FIELDS(Batch, jobs, launches, trials)
STORED_FIELDS(Output, head, omitted, tail)
STORED_FIELDS(Wait, kind, object)
STORED_FIELDS(OwnCode, imports, hazards)
STORED_FIELDS(Thread, ids, name, is_main, is_culprit, running, frames, moving, waits_for_thread, lock_holder,
              holder_has_ended, wait)
STORED_FIELDS(MappedFile, path, offset, size, has_no_room)
STORED_FIELDS(RefusedInstruction, is_trap, family)
STORED_FIELDS(Binding, caller, symbol, provider)
STORED_FIELDS(PythonThread, name, id, frames, moving, holds_gil, statement)
STORED_FIELDS(Process, pid, is_root, command, directory, rank, threads, build_ids, python, python_problem,
              test, threads_at_fork, mapped_file, instruction, allocators, diverted, parent, has_handlers,
              pipes_read, pipes_written)
STORED_FIELDS(ExitStatus, code, signal)
STORED_FIELDS(Crash, signal, address, was_sent, stack_overflow, exit, ended_by_handler, abort_message,
              hidden_output, last_words, process)
STORED_FIELDS(Membership, rank, size, source)
STORED_FIELDS(RankProcess, pid, parent, member, flight, exit, ended, last)
STORED_FIELDS(StickyError, name, line)
STORED_FIELDS(CallStack, python, native)
STORED_FIELDS(GpuLaunch, kind, name, stream, sizes, stack, backward_step, forward, has_ended, is_marked,
              has_dumped_parameters)
STORED_FIELDS(DumpedKernel, name, sizes, line)
STORED_FIELDS(GpuWork, pid, oldest_open, has_error, dumped, launches, in_graphs, has_all_in_graphs, stacks)
STORED_FIELDS(MemoryUse, address, size, access)
STORED_FIELDS(GpuStep, kind, number, context, stream, is_blocking, is_late, event, site, uses, launch)
STORED_FIELDS(GpuTrace, steps, first_allocations, stacks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Snapshot, exit, is_stalled, crashes, alive, output, gpu_error,
                                                root_may_report, any_may_report, has_sanitizer, mapped,
                                                programs, notes, gpu_work, checked_lines, nans, source,
                                                ranked, is_traced, has_memory_kill)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Sighting, job, command, directory, variables, more_variables,
                                                duration, paused, facts)
STORED_FIELDS(BugKey, id, also, place, exact, build, symptom)
STORED_FIELDS(UsedFile, path, digest, why_not_kept)
STORED_FIELDS(UsedFiles, read, folders_written, other_texts, is_partial, was_watched)
STORED_FIELDS(Collective, number, operation, sizes)
STORED_FIELDS(RankFault, mistake, others, usual, place, odd, odd_place, evidence)
STORED_FIELDS(RankPlace, ranks, stand)
STORED_FIELDS(Ending, outcome, exit_code, signal, final_signal, observed, address, stack_overflow, phase,
              processes, cuda_error, message, signature, kernel, was_dumped, printed_python, was_sent, test,
              last_words, exception, sanitizer, own_code, bug, later, used, launches, suspects, checked_lines,
              wrong_line, nan, ranks, rank_fault, places, shortage, is_secondhand, kernel_line, tests_begun)
STORED_FIELDS(CutTrial, number, duration, ending)
STORED_FIELDS(BuildRecord, inputs, unread_sources, made, failure)
STORED_FIELDS(Onset, green_run, red_run, green, red, differing, command)
STORED_FIELDS(ArmDetails, findings, notes, mixtures, diagnosis, untraced, code, ruling, own_libraries,
              sources, build_flags, indexes, refusals, release_matters_in, cut, built, onset,
              operator_at_fault, usual_output, has_ranks, nodes)
STORED_FIELDS(Touched, read, written, is_partial)
STORED_FIELDS(TrialRecord, request, started, duration, slot, node, gpu, ending, texts_seen, output, mapped,
              programs, touched, was_cut, examination, files, notes, refusals, obstacle, gpu_traces)

// The parts of a case, and of conditions, are stored side by side in one object. "recipe" is the stored name
// of a case's requirements.

void to_json(nlohmann::json& out, const Case& spec) {
  out = {{"name", spec.name},         {"variant", spec.variant}, {"title", spec.title},
         {"upstream", spec.upstream}, {"status", spec.status},   {"file", spec.file},
         {"origin", spec.origin},     {"fence", spec.fence},     {"recipe", spec.software.needs}};
  const auto add = [&](const auto&... parts) { (to_json(out, parts), ...); };
  add(spec.work, spec.software, spec.options, spec.schedule, spec.counting, spec.after_fault);
}

void from_json(const nlohmann::json& in, Case& spec) {
  spec = {in.value("name", ""),   in.value("variant", Case{}.variant),
          in.value("title", ""),  in.value("upstream", Strings{}),
          in.value("status", ""), in.value("file", ""),
          in.value("origin", "")};
  spec.fence = in.value("fence", Fencing{});
  const auto read = [&](auto&... parts) { (from_json(in, parts), ...); };
  read(spec.work, spec.software, spec.options, spec.schedule, spec.counting, spec.after_fault);
  spec.software.needs = in.value("recipe", spec.software.needs);
}

void visit_texts(Case& spec, TextVisitor& visitor) {
  // Naming every field makes this fail to compile when one is added.
  auto& [name, variant, title, upstream, status, file, origin, work, software, options, schedule, counting,
         after_fault, fence] = spec;
  const auto visit = [&](auto&... parts) { (visit_texts(parts, visitor), ...); };
  visit(name, variant, title, upstream, status, file, origin, work, software, software.needs, options,
        schedule, counting, after_fault, fence);
}

void visit_texts(Conditions& conditions, TextVisitor& visitor) {
  visit_texts(conditions.packages, visitor);
  visit_texts(conditions.libraries, visitor);
  for_each_condition(conditions,
                     [&](const char*, auto& value, const Shown&) { visit_texts(value, visitor); });
}

/// What conditions that name none were measured on.
constexpr auto first_architecture = "x86-64";

void to_json(nlohmann::json& out, const Conditions& conditions) {
  out = {{"packages", conditions.packages}, {"libraries", conditions.libraries}};
  for_each_condition(conditions, [&](const char* key, const auto& value, const Shown&) { out[key] = value; });
}

void from_json(const nlohmann::json& in, Conditions& conditions) {
  conditions = {.architecture = first_architecture,
                .packages = in.value("packages", std::vector<Package>{}),
                .libraries = in.value("libraries", std::vector<Library>{})};
  for_each_condition(conditions,
                     [&](const char* key, auto& value, const Shown&) { value = in.value(key, value); });
}

template <typename T>
std::string to_text(const T& value) {
  return nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <typename T>
T from_text(std::string_view text) {
  return nlohmann::json::parse(text).get<T>();
}

template <typename T>
std::string to_wire(const T& value) {
  std::string bytes;
  nlohmann::json::to_msgpack(nlohmann::json(value), bytes);
  return bytes;
}

template <typename T>
T from_wire(std::string_view bytes) {
  return nlohmann::json::from_msgpack(bytes).get<T>();
}

template <typename T>
Strings differing_fields(const T& a, const T& b) {
  const auto first = nlohmann::json::parse(to_text(a));
  const auto second = nlohmann::json::parse(to_text(b));
  Strings fields;
  for (const auto& [name, value] : first.items()) {
    if (value != second.at(name)) fields.push_back(name);
  }
  return fields;
}
template Strings differing_fields(const Case&, const Case&);
template Strings differing_fields(const Conditions&, const Conditions&);

template <typename T>
T visited(T value, TextVisitor& visitor) {
  visit_texts(value, visitor);
  return value;
}
template TrialRecord visited(TrialRecord, TextVisitor&);

#define STORED(T)                         \
  template T visited(T, TextVisitor&);    \
  template std::string to_text(const T&); \
  template T from_text(std::string_view)
STORED(Strings);
STORED(UserCommand);
STORED(Case);
STORED(Conditions);
STORED(Ending);
STORED(ArmDetails);
STORED(Requirements);
STORED(NanReport);
#undef STORED
template std::string to_text(const Snapshot&);
template Snapshot from_text(std::string_view);
template std::string to_text(const nlohmann::json&);
template nlohmann::json from_text(std::string_view);

#define SENT(T)                           \
  template std::string to_wire(const T&); \
  template T from_wire(std::string_view)
SENT(GpuInventory);
SENT(Machine);
SENT(Launch);
SENT(Footprint);
SENT(Batch);
SENT(BuildRecord);
SENT(TrialRequest);
SENT(TrialRecord);
SENT(Sighting);
#undef SENT

bool is_recorded_variable(const std::string& name) {
  static const Pattern moves_rates(
      "^(CUDA|CUDNN|CUBLAS|CUFFT|CUPY|NCCL|PYTORCH|TORCH|TF|XLA|JAX|OMP|KMP|GOMP|MKL|OPENBLAS|MALLOC)_|"
      "^(LD_PRELOAD|LD_LIBRARY_PATH|LD_BIND_NOW|GLIBC_TUNABLES|PYTHONPATH|PYTHONMALLOC|PYTHONFAULTHANDLER|"
      "PYTHONHASHSEED|NVIDIA_VISIBLE_DEVICES|NVIDIA_TF32_OVERRIDE)$");
  static const Pattern secret("^TF_VAR_|^TF_CLI_|TOKEN|SECRET|PASSW|CREDENTIAL|KEY");
  return moves_rates.found_in(name) && !secret.found_in(name);
}

Strings differing_settings(const Conditions& a, Conditions b) {
  b.libraries = a.libraries;
  b.load = a.load;
  // A source that was not recorded is no change.
  if (std::ranges::all_of(a.packages, &std::string::empty, &Package::source)) {
    for (auto& package : b.packages) package.source.clear();
  }
  Strings variables;
  for (const auto& [name, value] : a.variables) {
    // The first release also recorded Terraform's settings, whose names start like TensorFlow's.
    const bool is_dropped = name.starts_with("TF_") && !is_recorded_variable(name);
    if (b.variables.contains(name) ? b.variables[name] != value : !is_dropped) variables.push_back(name);
  }
  for (const auto& [name, value] : b.variables) {
    if (!a.variables.contains(name)) variables.push_back(name);
  }
  for (auto& name : variables) name.insert(0, "the variable ");
  b.variables = a.variables;
  return concat({differing_fields(a, b), variables});
}

std::string id_of(const Conditions& conditions) {
  // These keys are always hashed. Any other enters only if it is set, so a new condition changes no stored
  // id.
  auto hashed =
      nlohmann::json::parse(R"({"built_with": {}, "counting": [], "cpu": "", "cpus": 0, "driver": "",
      "driver_cuda": 0, "environment": "", "fast_start": false, "gpu": "", "gpus": 0, "gpus_spread_over": 0,
      "imports": [], "jobs": 1, "kernel": "", "libraries": [], "load": 0.0, "packages": [], "params": {},
      "preload": [], "root_only": false, "slurm": false, "timeout": 0.0, "trace": false, "variables": {},
      "workload": ""})");
  const nlohmann::json actual = conditions;
  for (const auto& key : differing_fields(conditions, Conditions{})) {
    if (key != "load") hashed[key] = actual.at(key);
  }
  if (conditions.architecture == first_architecture) hashed.erase("architecture");
  for (auto& package : hashed["packages"]) {
    if (package["source"].get_ref<const std::string&>().empty()) package.erase("source");
  }
  return fingerprint({to_text(hashed)}, 12);
}

}  // namespace crashrate
