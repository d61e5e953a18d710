#include "prepare/preparer.h"

#include <deque>
#include <future>
#include <mutex>
#include <set>

#include "base/error.h"
#include "environments/checkout.h"
#include "environments/environment_file.h"
#include "environments/install.h"
#include "environments/packages.h"
#include "environments/requirements.h"
#include "inspect/catalogue.h"
#include "inspect/elf_file.h"
#include "model/notebook.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/signals.h"
#include "os/variables.h"
#include "prepare/build.h"
#include "prepare/launch.h"
#include "workload/command.h"
#include "workload/server.h"

namespace crashrate {
namespace {

template <typename Map, typename Make>
const auto& remembered(Map& map, const typename Map::key_type& key, Make make) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : map.emplace(key, make()).first->second;
}

/// Asking Python takes longer than many a whole run of another program.
bool depends_on_packages(const Case& spec) {
  const WorkloadKind& kind = kind_of(spec.work);
  return spec.software.needs || !spec.software.environment.empty() || kind.runs_python(spec) ||
         !spec.work.serving.client.empty() || !kind.uses(spec).empty();
}

/// Most of the time to make a context goes into its queues. And each trial's idle OpenMP threads would spin
/// on the processors that the others need to start.
Variables fast_start_variables() {
  return {{"CUDA_DEVICE_MAX_CONNECTIONS", "1"},
          {"CUDA_DEVICE_MAX_COPY_CONNECTIONS", "1"},
          {"CUDA_SCALE_LAUNCH_QUEUES", "0.25x"},
          {"OMP_NUM_THREADS", "1"}};
}

/// The programs that crashrate runs for itself get these too, and they have no seed or private folder.
Variables with_steady_settings(const Case& spec, Variables variables) {
  for (const auto& [name, value] : variables_of(spec)) {
    if (expand_for_trial(value, "", "", "") == expand_for_trial(value, "1", "1", "1"))
      variables[name] = expand_for_trial(value, "", "", "");
  }
  return variables;
}

Variables callers_variables(const Case& spec) {
  return with_steady_settings(spec, os::current_variables());
}

ArmDetails first_details(const Case& spec, const Host& host) {
  constexpr std::uintmax_t largest_source = 1 << 20;
  ArmDetails details{.own_libraries = spec.software.varied_files};
  if (!spec.software.varied_package.empty()) {
    auto folders = host.python.folders;
    folders.push_back(host.environment.prefix);
    details.own_libraries = Catalogue::libraries_of(spec.software.varied_package, folders);
  }
  for (const auto& file : kind_of(spec.work).sources(spec)) {
    if (std::string text = source_text(file, os::read_file(file)); text.size() <= largest_source)
      details.sources.push_back(
          {spec.work.place.empty() || file != spec.work.source ? fs::canonical(file) : spec.work.place,
           std::move(text)});
  }
  if (kind_of(spec.work).takes_imports() && host.python.version.empty())
    details.notes.emplace_back(
        "Its Python did not start when it was asked for its packages, so those are not recorded.");
  if (const auto needs = requirements_of(spec)) details.indexes = public_indexes(*needs);
  return details;
}

/// The programs, libraries and scripts that a trial is started with. Tracing finds those that they bring in.
Variables named_code(const Case& spec, const Strings& preload, const Variables& variables) {
  Strings words = spec.work.command.empty() ? Strings{} : plain_command(spec);
  if (!words.empty() && !contains(words.front(), "/"))
    words.push_back(os::find_program(words.front(), variables).value_or(""));
  Variables code;
  for (const auto& word : concat({words, preload})) {
    // pytest names a test as FILE::NAME.
    const fs::path file = spec.work.directory / word.substr(0, std::min<std::size_t>(word.find("::"), 4096));
    if (file.is_absolute() && os::is_file(file) &&
        (os::is_executable(file) || extension_of(file) == ".py" || contains(file.filename().string(), ".so")))
      code[file.lexically_normal()] = digest_of_code(file);
  }
  std::vector files = kind_of(spec.work).sources(spec);
  if (!spec.work.input.empty()) files.push_back(spec.work.input);
  if (const auto& checkout = spec.software.checkout) {
    for (const auto& name : checkout->carried) files.push_back(checkout->repository / name);
  }
  for (const auto& file : files) code[file.lexically_normal()] = digest_of_code(file);
  return code;
}

/// A command such as `.venv/bin/python` has that environment's packages, though nothing has activated it.
Environment packages_owner(const Case& spec, const Environment& environment) {
  if (spec.work.command.empty() || !contains(spec.work.command.front(), "/")) return environment;
  const fs::path prefix = prefix_holding(path_named(spec, spec.work.command.front()).lexically_normal());
  return prefix.empty() || prefix == environment.prefix ? environment
                                                        : Environment{prefix, false, environment.variables};
}

}  // namespace

std::optional<Requirements> requirements_of(const Case& spec) {
  auto needs = !spec.software.needs && is_environment_file(spec.software.environment)
                   ? read_requirements(spec.software.environment)
                   : spec.software.needs;
  if (!needs && !spec.software.python.empty())
    throw InputError(
        "{}: the version of Python can be chosen only for an environment that is built from a file",
        label(spec));
  if (needs && !spec.software.python.empty()) needs->python = spec.software.python;
  return needs;
}

std::pair<Environment, std::shared_ptr<void>> Preparer::environment_for(const Case& spec) {
  const auto needs = requirements_of(spec);
  std::string title = spec.software.needs ? label(spec) : spec.software.environment.filename().string();
  if (!spec.software.varied_package.empty()) title = spec.software.varied_package + " " + spec.variant;
  const HeldEnvironment held =
      needs ? hold_environment(*needs, title, dialogue_) : HeldEnvironment{spec.software.environment};
  Environment environment = remembered(environments_, held.prefix, [&] { return activate(held.prefix); });
  if (needs) {
    // Otherwise conda's Python would also see what the user has installed with `pip --user`.
    environment.variables["PYTHONNOUSERSITE"] = "1";
    for (const auto& [name, value] : needs->variables) environment.variables[name] = value;
  }
  environment.variables = with_steady_settings(spec, environment.variables);
  if (spec.options.fast_start) environment.variables.merge(fast_start_variables());
  return {environment, held.lock};
}

const Machine& Preparer::machine_for(const Case& spec, const Variables& variables) {
  Variables relevant = variables;
  std::erase_if(relevant, [](const auto& variable) {
    return variable.first == "PATH" || contains(variable.first, "CONDA") || variable.first == "VIRTUAL_ENV";
  });
  const Machine& machine = remembered(machines_, relevant, [&] { return surveyor_(variables); });
  if (spec.work.gpu.value_or(calls_cuda(kind_of(spec.work).uses(spec))) && machine.inventory.gpus.empty())
    throw Unavailable("it needs a GPU, and {}", machine.inventory.problem);
  return machine;
}

const PythonInfo& Preparer::python_in(const Environment& environment) {
  return remembered(pythons_, {environment.prefix, environment.variables},
                    [&] { return ask_python(environment); });
}

Preparer::Survey Preparer::survey(const Case& spec) {
  const WorkloadKind& kind = kind_of(spec.work);
  if (!spec.work.imports.empty() && !kind.takes_imports())
    throw InputError("{}: imports need a .py target", label(spec));
  kind.check_settings(spec);
  check_serving(spec);
  // Gigabytes are not installed for a case that would then be skipped.
  if (requirements_of(spec)) machine_for(spec, callers_variables(spec));

  Survey found;
  std::tie(found.host.environment, found.hold) = environment_for(spec);
  const Variables& variables = found.host.environment.variables;
  found.machine = machine_for(spec, variables);
  if (const auto& gpus = found.machine.inventory.gpus; !gpus.empty())
    found.host.capability = std::ranges::min(gpus, {}, &Gpu::capability).capability;
  for (const auto& library : spec.work.preload)
    found.host.preload.push_back(locate_library(library, variables));
  found.owner = packages_owner(spec, found.host.environment);
  if (depends_on_packages(spec)) found.host.python = python_in(found.owner);

  found.starter = kind.starter(spec, found.host);
  return found;
}

bool Preparer::check(const Case& spec) {
  if (const auto needs = requirements_of(spec); needs && !is_built(*needs)) {
    machine_for(spec, callers_variables(spec));
    plan_install(*needs, prefix_for(*needs));
    return true;
  }
  // Its program may be one that the build makes.
  if (spec.software.build) {
    machine_for(spec, callers_variables(spec));
    return false;
  }
  const Survey found = survey(spec);
  if (!spec.work.command.empty() &&
      !os::find_program(plain_command(spec).front(), found.host.environment.variables)) {
    throw Unavailable("its program, {}, was not found", plain_command(spec).front());
  }
  return false;
}

void Preparer::compile_ahead(const std::vector<Case>& cases) {
  const std::size_t at_once = compiles_at_once();
  std::deque<std::future<Strings>> compiles;
  std::set<fs::path> sources;
  std::mutex speaking;
  const Notify notify = [&](const std::string& news) {
    const std::scoped_lock lock(speaking);
    dialogue_.notify(news);
  };
  for (const auto& spec : cases) {
    if (cases.size() < 2 || !kind_of(spec.work).is_compiled() || spec.software.checkout ||
        spec.software.build || requirements_of(spec) || !sources.insert(spec.work.source).second)
      continue;
    Survey found;
    try {
      found = survey(spec);
    } catch (const Error&) {
      continue;
    }
    if (compiles.size() == at_once) compiles.pop_front();
    compiles.push_back(std::async(std::launch::async, found.starter.command, notify));
  }
  compiles.clear();
}

void Preparer::build_once(const Case& spec, const Environment& environment) {
  const Build& build = spec.software.build.value();
  if (is_up_to_date(build)) return;
  const std::string& failure = remembered(builds_, {build.folder, build.command}, [&]() -> std::string {
    dialogue_.notify("building with " + one_line(build.command, 200));
    try {
      run_build(spec, environment, python_in(environment));
      return "";
    } catch (const Unavailable& error) {
      return error.what();
    }
  });
  if (!failure.empty()) throw Unavailable("{}", failure);
}

Prepared Preparer::prepare(const Case& spec) {
  os::throw_if_interrupted();
  Case placed = where_built(spec);
  if (!placed.software.build) return prepare_in_place(spec);

  machine_for(placed, callers_variables(placed));
  Environment environment;
  std::array<std::shared_ptr<void>, 2> holds;
  std::tie(environment, holds[0]) = environment_for(placed);
  if (const auto& checkout = placed.software.checkout) {
    holds[1] = hold_checkout(*checkout, dialogue_.notify, [&] {
                 if (!checkout->build.empty()) run_build(placed, environment, python_in(environment));
               }).lock;
    // Paths start from these, and a commit need not have them.
    for (const fs::path& folder : {placed.file.parent_path(), placed.work.directory}) {
      if (os::is_within(folder, placed.software.build->folder)) fs::create_directories(folder);
    }
    if (!placed.work.source.empty() && !os::is_file(placed.work.source))
      throw Unavailable("it has no {}", spec.work.source.filename().string());
  } else {
    build_once(placed, environment);
  }
  const Environment owner = packages_owner(placed, environment);
  prefer_what_was_built(installed_packages(owner, python_in(owner)), environment.variables, placed);
  Prepared prepared = prepare_in_place(placed);
  prepared.details.built = record_of(*placed.software.build);
  prepared.hold = std::make_shared<decltype(holds)>(holds);
  return prepared;
}

Prepared Preparer::prepare_in_place(const Case& spec) {
  Survey found = survey(spec);
  Conditions conditions = conditions_for(spec, found.owner, found.machine);
  conditions.preload = found.host.preload;
  if (depends_on_packages(spec)) conditions.packages = installed_packages(found.owner, found.host.python);
  conditions.built_with = found.starter.built_with;

  ArmDetails details = first_details(spec, found.host);
  details.build_flags = found.starter.build_flags;
  // A compiler does its work without being mapped.
  if (conditions.built_with.contains("nvcc") && contains(spec.software.varied_package, "nvcc"))
    details.own_libraries.clear();
  details.code = named_code(spec, found.host.preload, found.host.environment.variables);
  Launch launch = launch_for(spec, found.starter.command(dialogue_.notify), found.host.environment.variables,
                             conditions, found.machine);
  launch.project = project_folders(spec, found.host.environment.variables, found.host.python);
  if (spec.fence.is_up)
    conditions.fence = name_of(launch.fence.emplace(fence_plan_for(spec, launch, found.host.python)).kind);
  details.notes = settle_watching(spec, found.machine, conditions.options.jobs, launch);
  conditions.options.trace = launch.options.trace;
  // A program that looks at the variable might take the harness's value for the user's.
  const auto reads_it = [](const Source& source) { return contains(source.text, "PYTHONHASHSEED"); };
  launch.chooses_hash_seed = launch.options.trace && !conditions.variables.contains("PYTHONHASHSEED") &&
                             std::ranges::none_of(details.sources, reads_it);
  add_server_host(spec, launch);
  return {std::move(launch), std::move(conditions), std::move(details), found.hold};
}

}  // namespace crashrate
