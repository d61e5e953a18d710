#include "environments/environment.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "environments/unzip.h"
#include "os/cache.h"
#include "os/command.h"
#include "os/variables.h"

namespace crashrate {
namespace {

bool is_conda_prefix(const fs::path& prefix) {
  return os::is_folder(prefix / "conda-meta");
}

bool is_venv(const fs::path& prefix) {
  return os::is_file(prefix / "pyvenv.cfg");
}

/// What packages declare, then what `conda env config vars` has set.
void add_conda_variables(const fs::path& prefix, Variables& variables) {
  auto files = os::glob(prefix, "etc/conda/env_vars.d/*.json");
  files.push_back(prefix / "conda-meta/state");
  for (const auto& file : files) {
    auto declared = nlohmann::json::parse(os::read_or_empty(file), nullptr, false);
    if (declared.contains("env_vars")) declared = nlohmann::json(declared["env_vars"]);
    if (!declared.is_object()) continue;
    for (const auto& [name, value] : declared.items()) {
      if (value.is_string() && value != "***unset***") variables[name] = value.get<std::string>();
    }
  }
}

void run_activation_scripts(const fs::path& prefix, Variables& variables) {
  const auto scripts = os::glob(prefix, "etc/conda/activate.d/*.sh");
  if (scripts.empty()) return;
  // A function hides the list from scripts that look at their own arguments.
  os::Command shell{
      {"bash", "-c", R"(load() { . "$script"; }; for script in "$@"; do load >&2; done; exec env -0)",
       "bash"},
      variables};
  shell.words.insert(shell.words.end(), scripts.begin(), scripts.end());
  const auto result = os::run_command(shell);
  if (!result.succeeded() || result.out.empty())
    throw InputError("the activation scripts of {} did not finish ({}):\n{}", prefix.string(),
                     result.succeeded() ? "one of them exits" : result.failure, result.err);
  variables = os::parse_variables(result.out);
}

fs::path unpacked(const fs::path& zip) {
  const std::string identity = fingerprint({os::identity_of(zip)});
  return os::cache_entry("archives/" + identity, [&](const fs::path& folder) {
    unzip(zip, folder, {.bytes = 32LL << 30, .entries = 200'000});
  });
}

fs::path prefix_at(const fs::path& path) {
  if (!fs::exists(path))
    throw InputError("there is no environment {}; give the path of its folder", path.string());
  const fs::path folder = extension_of(path) == ".zip" && os::is_file(path) ? unpacked(path) : path;
  for (const auto& prefix : {folder, folder / "libtorch"}) {
    if (os::is_prefix(prefix) || os::is_folder(prefix / "lib") || os::is_folder(prefix / "bin")) {
      return prefix;
    }
  }
  throw InputError(
      "{} is not a venv, a conda prefix, a project or a libtorch archive; give the folder that holds bin, "
      "lib or pyproject.toml",
      path.string());
}

}  // namespace

Environment activate(const fs::path& path) {
  Variables variables = os::current_variables();
  if (path.empty()) {
    const std::string venv = os::lookup(variables, "VIRTUAL_ENV");
    return {venv.empty() ? os::lookup(variables, "CONDA_PREFIX") : venv, true, variables};
  }
  const fs::path prefix = prefix_at(path);
  if (os::is_folder(prefix / "bin")) os::prepend(variables, "PATH", prefix / "bin");
  if (is_venv(prefix)) {
    variables["VIRTUAL_ENV"] = prefix;
    variables.erase("PYTHONHOME");
  } else if (is_conda_prefix(prefix)) {
    variables.erase("VIRTUAL_ENV");
    variables["CONDA_PREFIX"] = prefix;
    variables["CONDA_DEFAULT_ENV"] = prefix.filename();
    add_conda_variables(prefix, variables);
    run_activation_scripts(prefix, variables);
  }
  return {prefix, false, variables};
}

fs::path prefix_holding(const fs::path& path) {
  for (fs::path folder = path; folder.has_relative_path(); folder = folder.parent_path()) {
    if (os::is_prefix(folder)) return folder;
  }
  return {};
}

fs::path python_of(const Environment& environment) {
  const fs::path& prefix = environment.prefix;
  if (!environment.is_callers && os::is_prefix(prefix)) {
    // Falling back on another Python would run the script against other packages.
    if (os::is_executable(prefix / "bin/python3")) return prefix / "bin/python3";
    throw Unavailable("the environment {} has no python3; install it there, or name another",
                      prefix.string());
  }
  if (const auto python = os::find_program("python3", environment.variables)) return *python;
  throw Unavailable("python3 is not on the PATH; install it, or name an environment with --environment");
}

Variables helper_variables(Variables variables) {
  static const Pattern changes_behaviour("^(PYTHON|MALLOC_|LD_PRELOAD$|LD_DEBUG$)");
  static const Pattern finds_modules(
      "^PYTHON(PATH|HOME|NOUSERSITE|USERBASE|PLATLIBDIR|PYCACHEPREFIX|DONTWRITEBYTECODE)$");
  std::erase_if(variables, [](const auto& variable) {
    return changes_behaviour.found_in(variable.first) && !finds_modules.found_in(variable.first);
  });
  return variables;
}

Variables find_modules(const Environment& environment, const Strings& modules, const fs::path& folder) {
  constexpr auto script = R"(
import sys
sys.path[:] = filter(None, [sys.argv[1], *sys.path])
import importlib.util, os
for name in sys.argv[2:]:
    spec = importlib.util.find_spec(name)
    if spec: sys.stdout.buffer.write(os.fsencode("%s=%s\0" % (name, spec.origin if spec.has_location else "")))
)";
  return os::parse_variables(
      os::run_command({concat({{python_of(environment), "-c", script, folder}, modules}),
                       helper_variables(environment.variables)})
          .out);
}

void require_modules(const Environment& environment, const Strings& modules, const fs::path& folder) {
  Strings missing;
  for (const auto& module : modules) missing.push_back(module.substr(0, module.find('.')));
  const Variables found = modules.empty() ? Variables{} : find_modules(environment, missing, folder);
  std::erase_if(missing, [&](const std::string& name) { return found.contains(name); });
  if (!missing.empty())
    throw Unavailable("its Python cannot find {}; install that, or name another --environment",
                      join(missing, ", "));
}

PythonInfo ask_python(const Environment& environment) {
  // An editable install of torch is not on sys.path. Finding it does not import it.
  constexpr auto script = R"(
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, os
torch = importlib.util.find_spec("torch")
found = [os.path.dirname(os.path.dirname(torch.origin))] if torch and torch.origin else []
sys.stdout.buffer.write(b"\n".join(map(os.fsencode, [sys.version.split()[0] + "t" * ("t" in sys.abiflags)] + found + sys.path)))
)";
  try {
    const Strings lines = split(
        os::run_command({{python_of(environment), "-c", script}, helper_variables(environment.variables)})
            .out,
        "\n");
    return lines.empty() ? PythonInfo{} : PythonInfo{lines.front(), {lines.begin() + 1, lines.end()}};
  } catch (const Unavailable&) {
    return {};
  }
}

std::optional<fs::path> find_compute_sanitizer(const Variables& variables) {
  for (const auto& folder :
       Strings{"", os::lookup(variables, "CUDA_HOME") + "/bin/", "/usr/local/cuda/bin/"}) {
    if (auto found = os::find_program(folder + "compute-sanitizer", variables)) return found;
  }
  return std::nullopt;
}

}  // namespace crashrate
