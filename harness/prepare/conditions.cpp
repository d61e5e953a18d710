#include <fmt/ranges.h>

#include <set>

#include "model/notebook.h"
#include "os/files.h"
#include "os/processor.h"
#include "prepare/launch.h"

namespace crashrate {
namespace {

/// One trial a processor, as far as the GPUs have memory for.
int jobs_that_fit(const Case& spec, const Machine& machine) {
  const GpuInventory& inventory = machine.inventory;
  constexpr std::int64_t memory_per_trial = 4LL << 30;
  if (spec.work.gpu == false || inventory.gpus.empty()) return machine.cpus;
  const auto smallest = std::ranges::min(inventory.gpus, {}, &Gpu::memory_bytes).memory_bytes;
  const auto room = std::max<std::int64_t>(1, smallest / memory_per_trial) *
                    (spec.schedule.spread ? std::ssize(inventory.gpus) : 1);
  return static_cast<int>(std::min<std::int64_t>(machine.cpus, room));
}

Variables recorded_variables(const Case& spec, const Variables& all) {
  Variables recorded = spec.work.env;
  for (const auto& [name, value] : all) {
    if (is_recorded_variable(name)) recorded[name] = value;
  }
  return recorded;
}

Strings counting_rules(const Case& spec) {
  Strings rules;
  for (const auto& match : spec.counting.match) rules.push_back(to_string(match));
  if (!spec.counting.reached.empty()) rules.push_back("reached:" + spec.counting.reached);
  if (const auto& usual = spec.counting.usual_output) {
    Strings texts;
    for (const auto& line : usual->lines) texts.push_back(line.text);
    rules.push_back("output:" + fingerprint(texts, 8));
  }
  return rules;
}

std::string workload_fingerprint(const Case& spec) {
  Strings texts = spec.work.command;
  if (const Serving& serving = spec.work.serving; !serving.client.empty())
    texts.insert(texts.end(), {client_line(serving), serving.ready});
  for (const auto& file : kind_of(spec.work).sources(spec))
    texts.push_back(source_text(file, os::read_file(file)));
  return fingerprint(texts);
}

std::string input_fingerprint(const fs::path& file) {
  constexpr std::int64_t most_to_read = 64 << 20;
  if (file.empty()) return "";
  if (!os::is_file(file)) throw InputError("there is no file {} for standard input", file.string());
  return fingerprint({os::size_of_file(file) > most_to_read ? os::identity_of(file) : os::read_file(file)});
}

}  // namespace

Conditions conditions_for(const Case& spec, const Environment& environment, const Machine& machine) {
  const GpuInventory& inventory = machine.inventory;
  std::set<std::string> gpu_names;
  for (const auto& gpu : inventory.gpus) gpu_names.insert(gpu.name);
  TrialOptions options = spec.options;
  if (options.jobs == automatic_jobs) options.jobs = jobs_that_fit(spec, machine);
  const int gpus = static_cast<int>(inventory.gpus.size());
  const bool spreads = spec.schedule.spread && options.jobs > 1 && gpus > 1;
  return {.options = options,
          .gpus_spread_over = spreads ? std::min(options.jobs, gpus) : 0,
          .gpu = fmt::format("{}", fmt::join(gpu_names, ", ")),
          .gpus = gpus,
          .driver = inventory.driver,
          .driver_cuda = inventory.cuda_version,
          .architecture = os::processor_name,
          .cpu = machine.cpu,
          .cpus = machine.cpus,
          .load = machine.load,
          .kernel = machine.kernel,
          .environment = environment.prefix,
          .workload = workload_fingerprint(spec),
          .params = spec.work.params,
          .arguments = spec.work.arguments,
          .input = input_fingerprint(spec.work.input),
          .variables = recorded_variables(spec, environment.variables),
          .imports = spec.work.imports,
          .counting = counting_rules(spec)};
}

}  // namespace crashrate
