#include "prepare/preparer.h"

#include <deque>
#include <future>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/pattern.h"
#include "cases/settings.h"
#include "cases/shipped.h"
#include "compile/includes.h"
#include "environments/checkout.h"
#include "environments/install.h"
#include "environments/packages.h"
#include "environments/recipe_file.h"
#include "environments/requirements.h"
#include "inspect/catalogue.h"
#include "inspect/elf_file.h"
#include "model/notebook.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/signals.h"
#include "os/variables.h"
#include "prepare/launch.h"

namespace crashrate {
namespace {

namespace fs = std::filesystem;

template <typename Map, typename Make>
const auto& remembered(Map& map, const typename Map::key_type& key, Make make) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : map.emplace(key, make()).first->second;
}

std::vector<Use> uses_of(const Case& spec) {
  return is_cpp_source(spec.work.source) && !spec.work.uses ? scan_includes(spec.work.source).uses
                                                            : spec.work.uses.value_or(std::vector<Use>{});
}

/// Asking Python takes longer than many a whole run of another program.
bool depends_on_packages(const Case& spec) {
  static const Pattern python(R"(python|\.py\b|torchrun|pytest)", Pattern::Letters::any_case);
  return spec.software.recipe || !spec.software.environment.empty() ||
         extension_of(spec.work.source) == ".py" || is_notebook(spec.work.source) || !uses_of(spec).empty() ||
         python.found_in(shell_join(spec.work.command));
}

/// Most of the time to make a context goes into its queues. And each trial's idle OpenMP threads would spin
/// on the processors that the others need to start.
Variables fast_start_variables() {
  return {{"CUDA_DEVICE_MAX_CONNECTIONS", "1"},
          {"CUDA_DEVICE_MAX_COPY_CONNECTIONS", "1"},
          {"CUDA_SCALE_LAUNCH_QUEUES", "0.25x"},
          {"OMP_NUM_THREADS", "1"}};
}

Variables callers_variables(const Case& spec) {
  Variables variables = os::current_variables();
  for (const auto& [name, value] : spec.work.env) variables[name] = expand(value, placeholders_of(spec));
  return variables;
}

ArmDetails first_details(const Case& spec, const Environment& environment, const PythonInfo& python,
                         const Sdk& sdk) {
  constexpr std::uintmax_t largest_source = 1 << 20;
  ArmDetails details{.own_libraries = spec.software.varied_files};
  if (!spec.software.varied_package.empty()) {
    auto folders = python.folders;
    folders.push_back(environment.prefix);
    details.own_libraries = Catalogue::libraries_of(spec.software.varied_package, folders);
  }
  for (const auto& file : sources_of(spec)) {
    if (std::string text = source_text(file); text.size() <= largest_source)
      details.sources.push_back(
          {spec.work.place.empty() ? fs::canonical(file) : spec.work.place, std::move(text)});
  }
  if (const auto recipe = recipe_of(spec)) details.indexes = public_indexes(*recipe);
  if (is_cpp_source(spec.work.source)) {
    details.build_flags =
        concat({language_flags(sdk), split(os::lookup(environment.variables, "CXXFLAGS"), " "),
                split(os::lookup(environment.variables, "LDFLAGS"), " ")});
  }
  return details;
}

/// The programs, libraries and scripts that a trial is started with. Tracing finds those that they bring in.
Variables named_code(const Case& spec, const Words& preload, const Variables& variables) {
  Words words = spec.work.command.empty() ? Words{} : plain_command(spec);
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
  return code;
}

void require_usable_settings(const Case& spec) {
  const Workload& work = spec.work;
  if (!work.imports.empty() && extension_of(work.source) != ".py")
    throw InputError("{}: imports need a .py target", label(spec));
  if (!work.arguments.empty() && work.source.empty())
    throw InputError("{}: arguments go with a source; put them in its command", label(spec));
  if (is_notebook(work.source) && !(work.arguments.empty() && work.params.empty() && work.input.empty()))
    throw InputError("{}: a notebook takes no arguments, parameters or input; pass a value with --env",
                     label(spec));
}

/// A command such as `.venv/bin/python` has that environment's packages, though nothing has activated it.
Environment packages_owner(const Case& spec, const Environment& environment) {
  if (spec.work.command.empty() || !contains(spec.work.command.front(), "/")) return environment;
  const fs::path prefix = prefix_holding((home_folder(spec) / spec.work.command.front()).lexically_normal());
  return prefix.empty() || prefix == environment.prefix ? environment
                                                        : Environment{prefix, false, environment.variables};
}

}  // namespace

std::optional<Recipe> recipe_of(const Case& spec) {
  auto recipe = !spec.software.recipe && is_recipe_file(spec.software.environment)
                    ? read_recipe(spec.software.environment)
                    : spec.software.recipe;
  if (!recipe && !spec.software.python.empty()) {
    throw InputError(
        "{}: the version of Python can be chosen only for an environment that is built from a file",
        label(spec));
  }
  if (recipe && !spec.software.python.empty()) recipe->python = spec.software.python;
  return recipe;
}

std::pair<Environment, std::shared_ptr<void>> Preparer::environment_for(const Case& spec) {
  const auto recipe = recipe_of(spec);
  std::string title = spec.software.recipe ? label(spec) : spec.software.environment.filename().string();
  if (!spec.software.varied_package.empty()) title = spec.software.varied_package + " " + spec.variant;
  const HeldEnvironment held =
      recipe ? hold_environment(*recipe, title, dialogue_) : HeldEnvironment{spec.software.environment};
  Environment environment = remembered(environments_, held.prefix, [&] { return activate(held.prefix); });
  if (recipe) {
    // Otherwise conda's Python would also see what the user has installed with `pip --user`.
    environment.variables["PYTHONNOUSERSITE"] = "1";
    for (const auto& [name, value] : recipe->variables) environment.variables[name] = value;
  }
  for (const auto& [name, value] : spec.work.env)
    environment.variables[name] = expand(value, placeholders_of(spec));
  if (spec.options.fast_start) environment.variables.merge(fast_start_variables());
  return {environment, held.lock};
}

const Machine& Preparer::machine_for(const Case& spec, const Variables& variables) {
  Variables relevant = variables;
  std::erase_if(relevant, [](const auto& variable) {
    return variable.first == "PATH" || contains(variable.first, "CONDA") || variable.first == "VIRTUAL_ENV";
  });
  const Machine& machine = remembered(machines_, relevant, [&] { return surveyor_(variables); });
  if (spec.work.gpu.value_or(calls_cuda(uses_of(spec))) && machine.inventory.gpus.empty())
    throw Unavailable("it needs a GPU, and {}", machine.inventory.problem);
  return machine;
}

Preparer::Survey Preparer::survey(const Case& spec) {
  require_usable_settings(spec);
  // Gigabytes are not installed for a case that would then be skipped.
  if (recipe_of(spec)) machine_for(spec, callers_variables(spec));

  Survey found;
  std::tie(found.environment, found.hold) = environment_for(spec);
  const Variables& variables = found.environment.variables;
  found.machine = machine_for(spec, variables);
  for (const auto& library : spec.work.preload) found.preload.push_back(locate_library(library, variables));
  found.owner = packages_owner(spec, found.environment);
  if (depends_on_packages(spec))
    found.python =
        remembered(pythons_, {found.owner.prefix, variables}, [&] { return ask_python(found.owner); });

  if (is_cpp_source(spec.work.source)) {
    found.compiler = find_compiler(variables);
    found.sdk = find_sdk(uses_of(spec), found.environment, found.python);
  } else if (!spec.work.source.empty()) {
    python_of(found.environment);
    require_modules(found.environment, is_notebook(spec.work.source) ? Words{"ipykernel"} : spec.work.imports,
                    fs::canonical(spec.work.source).parent_path());
  }
  return found;
}

bool Preparer::check(const Case& spec) {
  if (const auto recipe = recipe_of(spec); recipe && !is_built(*recipe)) {
    machine_for(spec, callers_variables(spec));
    plan_install(*recipe, prefix_for(*recipe));
    return true;
  }
  const Survey found = survey(spec);
  if (!spec.work.command.empty() &&
      !os::find_program(plain_command(spec).front(), found.environment.variables)) {
    throw Unavailable("its program, {}, was not found", plain_command(spec).front());
  }
  return false;
}

void Preparer::compile_ahead(const std::vector<Case>& cases) {
  // A compile against torch takes about a gigabyte.
  const std::size_t at_once = std::min(os::usable_cpus(), 4);
  std::deque<std::future<void>> compiles;
  std::set<fs::path> sources;
  std::mutex speaking;
  const Notify notify = [&](const std::string& news) {
    const std::scoped_lock lock(speaking);
    dialogue_.notify(news);
  };
  for (const auto& spec : cases) {
    if (cases.size() < 2 || !is_cpp_source(spec.work.source) || spec.software.checkout || recipe_of(spec) ||
        !sources.insert(spec.work.source).second)
      continue;
    Survey found;
    try {
      found = survey(spec);
    } catch (const Error&) {
      continue;
    }
    if (compiles.size() == at_once) compiles.pop_front();
    compiles.push_back(std::async(std::launch::async, [&, found] {
      compile(found.compiler.value(), spec.work.source, found.sdk,
              found.preload.empty() ? Product::program : Product::module, notify);
    }));
  }
  compiles.clear();
}

Words Preparer::source_command(const Case& spec, const Survey& found) const {
  fs::path workload = runs_in_its_place(spec) ? spec.work.place : spec.work.source;
  if (is_notebook(workload))
    return concat(
        {{python_of(found.environment), shipped_root() / "harness/python/run_notebook.py", workload},
         found.preload});

  Words words;
  const bool hosted = !found.preload.empty() || !spec.work.imports.empty();
  const Notify& notify = dialogue_.notify;
  if (found.compiler) {
    workload = compile(*found.compiler, spec.work.source, found.sdk,
                       hosted ? Product::module : Product::program, notify);
    if (hosted) {
      words = {
          compile(*found.compiler, shipped_root() / "repros/preload_host.c", {}, Product::c_program, notify)};
    }
  } else {
    words = {python_of(found.environment)};
    if (hosted) words.push_back(shipped_root() / "repros/preload_host.py");
  }
  if (hosted) {
    words.insert(words.end(), found.preload.begin(), found.preload.end());
    for (const auto& module : spec.work.imports) words.push_back("import:" + module);
    words.emplace_back("--");
  }
  words.push_back(workload);
  const Variables values = placeholders_of(spec);
  for (const auto& argument : spec.work.arguments) words.push_back(expand(argument, values));
  for (const auto& [name, value] : spec.work.params) add_to(words, "--{}={}", name, values.at(name));
  return words;
}

Prepared Preparer::prepare(const Case& spec) {
  os::throw_if_interrupted();
  if (!spec.software.checkout) return prepare_in_place(spec);

  Case placed = in_checkout(spec);
  const auto [environment, environment_hold] = environment_for(placed);
  const HeldEnvironment checkout =
      hold_checkout(*spec.software.checkout, environment.variables, dialogue_.notify);
  if (!placed.work.source.empty() && !os::is_file(placed.work.source))
    throw Unavailable("it has no {}", spec.work.source.filename().string());
  // An editable install would import the user's own checkout at every commit.
  for (const auto& package : installed_packages(environment, ask_python(environment))) {
    const fs::path project = project_of(package);
    if (!os::is_within(project, spec.software.checkout->repository)) continue;
    placed.work.env.try_emplace("PYTHONPATH", os::lookup(environment.variables, "PYTHONPATH"));
    os::prepend(
        placed.work.env, "PYTHONPATH",
        import_folder(checkout.prefix / project.lexically_relative(spec.software.checkout->repository)));
  }
  Prepared prepared = prepare_in_place(placed);
  prepared.hold = std::make_shared<std::array<std::shared_ptr<void>, 2>>(
      std::array<std::shared_ptr<void>, 2>{prepared.hold, checkout.lock});
  return prepared;
}

Prepared Preparer::prepare_in_place(const Case& spec) {
  Survey found = survey(spec);
  Conditions conditions = conditions_for(spec, found.owner, found.machine);
  conditions.preload = found.preload;
  if (depends_on_packages(spec)) conditions.packages = installed_packages(found.owner, found.python);
  conditions.built_with = found.sdk.versions;
  if (found.compiler) conditions.built_with["compiler"] = found.compiler->version;

  ArmDetails details = first_details(spec, found.environment, found.python, found.sdk);
  details.code = named_code(spec, found.preload, found.environment.variables);
  Launch launch =
      launch_for(spec, spec.work.command.empty() ? source_command(spec, found) : plain_command(spec),
                 found.environment.variables, conditions, found.machine);
  launch.project = project_folders(spec, found.environment.variables, found.python);
  if (spec.fence.is_up)
    conditions.fence = name_of(launch.fence.emplace(fence_plan_for(spec, launch, found.python)).kind);
  details.notes = settle_watching(spec, found.machine, conditions.options.jobs, launch);
  conditions.options.trace = launch.options.trace;
  return {std::move(launch), std::move(conditions), std::move(details), found.hold};
}

}  // namespace crashrate
