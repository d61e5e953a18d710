#include "model/serial.h"

#include <utility>

#include "model/launch.h"
#include "model/machine.h"
#include "model/run.h"
#include "model/stored_fields.h"

namespace crashrate {

#define FIELDS STORED_FIELDS
FIELDS(Match, kind, value)
FIELDS(Gate, kind, rate)
FIELDS(GateResult, verdict, signature)
FIELDS(Recipe, python, channels, conda, pip, forced, pip_is_complete, variables, remarks)
FIELDS(Package, name, version, manager, build, channel)
#define KEY(Type, key, ...) , key
#define FIELDS_FROM(...) FIELDS(__VA_ARGS__)
FIELDS_FROM(TrialOptions CRASHRATE_TRIAL_OPTIONS(KEY))
FIELDS(Workload, directory, source, command, params, env, imports, preload, uses, gpu)
FIELDS(Software, environment, recipe, python, varied_package, varied_files)
FIELDS(Schedule, trials, until_fault, gate, searched, time_budget, seed, spread)
FIELDS(Counting, expect, match, allow, reached)
FIELDS(AfterFault, diagnose, collect, core, keep_limit)
FIELDS(Library, path, version, package)
FIELDS(Finding, kind, problem, libraries, advice)
FIELDS(Examination, libraries, findings)
FIELDS(Diagnosis, method, faulted_again, kernel, error, report)
FIELDS(Source, path, text)
FIELDS(ArmDetails, findings, notes, mixtures, diagnosis, ruling, own_libraries, sources, build_flags)
FIELDS(Gpu, name, selector, memory_bytes, uuid)
FIELDS(GpuInventory, gpus, driver, cuda_version, problem)
FIELDS(Machine, name, inventory, kernel, cpu, cpus, load, trace_refusal)
FIELDS(KeptFileRules, folder, collect, core, limit, spool)
FIELDS(Launch, command, environment, per_trial, directory, options, reached, match, watched_texts, gpus,
       has_gpu, py_spy, keeping)
FIELDS(TrialRequest, sequence, arm, number, seed)
FIELDS(Batch, jobs, launches, trials)
FIELDS(Output, head, omitted, tail)
FIELDS(Frame, path, offset, function, source)
FIELDS(Thread, ids, name, is_main, is_culprit, running, frames)
FIELDS(PythonThread, name, id, frames)
FIELDS(Snapshot, pid, is_root, command, directory, rank, threads, build_ids, python)
FIELDS(Ending, outcome, exit_code, signal, final_signal, observed, address, stack_overflow, phase, processes,
       cuda_error, message, signature)
FIELDS(TrialRecord, request, started, duration, slot, node, gpu, ending, texts_seen, output, mapped,
       examination, files, notes, obstacle)
#undef FIELDS

// The parts of a case, and of conditions, are stored side by side in one object.

void to_json(nlohmann::json& out, const Case& spec) {
  out = {{"name", spec.name},         {"variant", spec.variant}, {"title", spec.title},
         {"upstream", spec.upstream}, {"status", spec.status},   {"file", spec.file}};
  const auto add = [&](const auto&... parts) { (to_json(out, parts), ...); };
  add(spec.work, spec.software, spec.options, spec.schedule, spec.counting, spec.after_fault);
}

void from_json(const nlohmann::json& in, Case& spec) {
  spec = {in.value("name", ""),   in.value("variant", Case{}.variant),
          in.value("title", ""),  in.value("upstream", Words{}),
          in.value("status", ""), in.value("file", "")};
  const auto read = [&](auto&... parts) { (from_json(in, parts), ...); };
  read(spec.work, spec.software, spec.options, spec.schedule, spec.counting, spec.after_fault);
}

void to_json(nlohmann::json& out, const Conditions& conditions) {
  out = {{"packages", conditions.packages}, {"libraries", conditions.libraries}};
  for_each_condition(conditions, [&](const char* key, const auto& value, const Shown&) { out[key] = value; });
}

void from_json(const nlohmann::json& in, Conditions& conditions) {
  conditions = {.packages = in.value("packages", std::vector<Package>{}),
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
Words differing_fields(const T& a, const T& b) {
  const auto first = nlohmann::json::parse(to_text(a));
  const auto second = nlohmann::json::parse(to_text(b));
  Words fields;
  for (const auto& [name, value] : first.items()) {
    if (value != second.at(name)) fields.push_back(name);
  }
  return fields;
}
template Words differing_fields(const Case&, const Case&);
template Words differing_fields(const Conditions&, const Conditions&);

namespace {

void map_in_place(nlohmann::json& node, const std::string& after, const TextMap& map) {
  static const Words fixed{"outcome", "kind", "observed", "phase",    "verdict",
                           "expect",  "uses", "packages", "function", "signature"};
  if (node.is_string()) {
    node = map(node.get<std::string>(), after);
  } else if (node.is_array()) {
    for (std::string before; auto& item : node) {
      std::string own =
          item.is_string() && item.get<std::string>().starts_with('-') ? item.get<std::string>() : "";
      map_in_place(item, std::exchange(before, std::move(own)), map);
    }
  } else if (node.is_object()) {
    // A key can be a path.
    auto mapped = nlohmann::json::object();
    for (const auto& [key, value] : node.items()) {
      if (std::ranges::count(fixed, key) == 0) map_in_place(value, key, map);
      mapped[key.starts_with('/') ? map(key, "") : key] = std::move(value);
    }
    node = std::move(mapped);
  }
}

}  // namespace

template <typename T>
T map_texts(const T& value, const TextMap& map) {
  nlohmann::json tree(value);
  map_in_place(tree, "", map);
  return tree.get<T>();
}
template TrialRecord map_texts(const TrialRecord&, const TextMap&);

#define STORED(T)                                 \
  template T map_texts(const T&, const TextMap&); \
  template std::string to_text(const T&);         \
  template T from_text(std::string_view)
STORED(nlohmann::json);
STORED(Words);
STORED(Case);
STORED(Conditions);
STORED(Ending);
STORED(ArmDetails);
STORED(Recipe);
#undef STORED

#define SENT(T)                           \
  template std::string to_wire(const T&); \
  template T from_wire(std::string_view)
SENT(GpuInventory);
SENT(Machine);
SENT(Launch);
SENT(Batch);
SENT(TrialRequest);
SENT(TrialRecord);
#undef SENT

}  // namespace crashrate
