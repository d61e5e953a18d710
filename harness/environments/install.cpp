#include "environments/install.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "os/command.h"
#include "os/files.h"
#include "os/scratch.h"

namespace crashrate {
namespace {

namespace fs = std::filesystem;

fs::path requirements_file(const fs::path& prefix) {
  return prefix.parent_path() / "requirements.txt";
}

Words requirements_in(const Recipe& recipe) {
  Words lines = recipe.pip;
  std::erase_if(lines, [](const std::string& line) { return line.starts_with('-'); });
  return lines;
}

std::string version_of_python(const std::string& program) {
  return std::string(
      trim(os::run_command({{program, "-Ic", "import platform; print(platform.python_version())"}}).out));
}

std::optional<std::string> python_with_version(const std::string& version) {
  const Words numbers = split(version, ".");
  for (const auto& program :
       {std::string("python3"), fmt::format("python{}.{}", numbers.at(0), numbers.at(1))}) {
    // A version manager's shim may answer otherwise in another folder, so the real program is taken.
    if ((version_of_python(program) + ".").starts_with(version + ".")) {
      return std::string(trim(os::run_command({{program, "-Ic", "import sys; print(sys.executable)"}}).out));
    }
  }
  return std::nullopt;
}

/// uv reads none of pip's settings, and would look elsewhere for the packages.
bool pip_has_own_sources() {
  static const bool configured = [] {
    const std::string settings = os::run_command({{"python3", "-m", "pip", "config", "list"}}).out;
    const std::string links = Pattern("find-links='([^']*)'").extract(settings);
    return contains(settings, "index-url=") || contains(settings, "no-index=") || contains(links, "://") ||
           !os::glob(links.empty() ? "/dev/null" : links, "*").empty();
  }();
  return configured;
}

Words conda_create(const fs::path& conda, const Recipe& recipe, const fs::path& prefix) {
  static const Pattern names_python("(^|::)python([^a-z0-9_-]|$)");
  static const Pattern names_pip("(^|::)pip([^a-z0-9_-]|$)|/pip-[0-9]");
  Words specs = recipe.conda;
  if (!recipe.python.empty()) {
    std::erase_if(specs, [](const std::string& spec) { return names_python.found_in(spec); });
    specs.push_back("python=" + recipe.python);
  }
  const bool needs_pip = !recipe.pip.empty() || !recipe.forced.empty();
  if (needs_pip &&
      std::ranges::none_of(specs, [](const std::string& spec) { return names_pip.found_in(spec); }))
    specs.emplace_back("pip");
  return concat({{conda, "create", "--yes", "--quiet", "--prefix", prefix}, channel_flags(recipe), specs});
}

/// The step that makes the prefix, with its Python and its conda packages.
InstallSteps plan_prefix(const Recipe& recipe, const fs::path& prefix, const std::optional<fs::path>& uv) {
  const auto conda = find_conda();
  const std::string version = recipe.python.empty() ? callers_python() : recipe.python;
  const auto python = recipe.conda.empty() && !version.empty() ? python_with_version(version) : std::nullopt;
  if (recipe.conda.empty() && uv && (python || !conda)) {
    return {"",
            {{*uv, "venv", "--quiet", "--no-project", "--python",
              python.value_or(version.empty() ? "3" : version), prefix}}};
  }
  if (python) return {"", {{*python, "-m", "venv", prefix}}};
  if (conda) return {conda->filename(), {conda_create(*conda, recipe, prefix)}};
  if (recipe.conda.empty())
    throw Unavailable(
        "its environment needs Python {}; install that, or uv or micromamba, which can fetch it", version);
  throw Unavailable("its environment needs micromamba, mamba or conda, and none is on the PATH; install one");
}

/// The lines of an installer's output that are most likely to say what went wrong.
std::string last_words(const os::CommandResult& result) {
  constexpr std::size_t most = 12;
  Words lines = split(trim(result.err).empty() ? result.out : result.err, "\r\n");
  std::erase_if(lines, [](const std::string& line) {
    return trim(line).empty() || contains(line, "Shard Index") || line.starts_with("[notice]");
  });
  lines.erase(lines.begin(), lines.end() - std::min(lines.size(), most));
  for (auto& line : lines) line = one_line(line, 200);
  return join(lines, "\n    ");
}

}  // namespace

fs::path local_path_in(const std::string& line) {
  static const Pattern local_file("file://([^ #]+)");
  return boost::replace_all_copy(local_file.extract(line), "%20", " ");
}

std::string callers_python() {
  static const std::string version = version_of_python("python3");
  return version;
}

std::optional<fs::path> find_conda() {
  const Variables variables = os::current_variables();
  // An activated conda is a shell function, and its program is often not on the PATH.
  for (const auto& name : Words{"micromamba", "mamba", os::lookup(variables, "MAMBA_EXE"), "conda",
                                os::lookup(variables, "CONDA_EXE")}) {
    if (auto found = os::find_program(name, variables)) return found;
  }
  return std::nullopt;
}

Words channel_flags(const Recipe& recipe) {
  Words flags{"--override-channels"};
  for (const auto& channel : recipe.channels.empty() ? Words{"conda-forge"} : recipe.channels)
    flags.insert(flags.end(), {"--channel", channel});
  return flags;
}

Variables installer_variables() {
  Variables variables = os::current_variables();
  for (const char* name :
       {"VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME", "PYTHONPATH", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT",
        "PIP_PYTHON", "PIP_REQUIRE_VIRTUALENV", "UV_SYSTEM_PYTHON", "UV_PYTHON"}) {
    variables.erase(name);
  }
  variables["PIP_USER"] = "0";
  variables["PYTHONNOUSERSITE"] = "1";
  variables["CONDA_REGISTER_ENVS"] = variables["MAMBA_REGISTER_ENVS"] = "false";
  return variables;
}

InstallSteps plan_install(const Recipe& recipe, const fs::path& prefix) {
  const auto uv = pip_has_own_sources() ? std::nullopt : os::find_program("uv", os::current_variables());
  InstallSteps steps = plan_prefix(recipe, prefix, uv);
  const std::string interpreter = prefix / "bin/python3";
  const Words install = uv ? Words{*uv, "pip", "install", "--python", interpreter}
                           : Words{interpreter, "-m", "pip", "install", "--no-input"};
  if (!recipe.pip.empty()) {
    steps.commands.push_back(concat(
        {install, recipe.pip_is_complete ? Words{"--no-deps"} : Words{}, {"-r", requirements_file(prefix)}}));
  }
  if (!recipe.pip_is_complete && std::ranges::all_of(requirements_in(recipe), [](const std::string& line) {
        return contains(line, "==") || contains(line, "://");
      })) {
    steps.to_let_pins_win = uv ? Words{"--overrides", "pins.txt"} : Words{"--use-deprecated=legacy-resolver"};
  }
  if (!recipe.forced.empty())
    steps.commands.push_back(concat({install, {"-r", prefix.parent_path() / "forced.txt"}}));
  if (steps.tools.empty() || steps.commands.size() > 1)
    steps.tools += fmt::format("{}{}", steps.tools.empty() ? "" : " and ", uv ? "uv" : "pip");
  return steps;
}

void run_install(const InstallSteps& steps, const Recipe& recipe, const fs::path& prefix,
                 const Notify& notify) {
  static const Pattern conflict("No solution found|ResolutionImpossible");
  const fs::path folder = prefix.parent_path();
  Words forced = recipe.forced;
  std::ranges::copy_if(recipe.pip, std::back_inserter(forced),
                       [](const std::string& line) { return line.starts_with('-'); });
  // Building a project writes into its folder, so a copy is built. A new copy is in no installer's cache.
  const os::ScratchFolder copies;
  Words lines = recipe.pip;
  for (int count = 0; auto& line : lines) {
    const fs::path project = local_path_in(line);
    if (line.starts_with('-') || !os::is_folder(project)) continue;
    const fs::path copy = copies.path() / std::to_string(++count);
    fs::copy(project, copy, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    line =
        line.substr(0, line.find("file://")) + "file://" + boost::replace_all_copy(copy.string(), " ", "%20");
  }
  os::write_file(requirements_file(prefix), fmt::format("{}\n", join(lines, "\n")));
  os::write_file(folder / "forced.txt", fmt::format("{}\n", fmt::join(forced, "\n")));

  os::write_file(folder / "pins.txt", fmt::format("{}\n", fmt::join(requirements_in(recipe), "\n")));

  std::string log;
  for (const auto& command : steps.commands) {
    const auto run = [&](const Words& words) {
      return os::run_command({words, installer_variables(), os::Seconds(4 * 3600), folder});
    };
    auto result = run(command);
    if (!result.succeeded() && command.back() == requirements_file(prefix) &&
        !steps.to_let_pins_win.empty() && conflict.found_in(result.err)) {
      result = run(concat({command, steps.to_let_pins_win}));
      if (result.succeeded())
        notify("its pins conflict with what the packages ask for, and were installed as they are written");
    }
    log += fmt::format("$ {}\n{}{}", shell_join(command), result.out, result.err);
    os::write_file(folder / "install.log", log);
    if (!result.succeeded()) {
      throw Unavailable("its environment does not install ({}):\n    {}", result.failure, last_words(result));
    }
  }
}

}  // namespace crashrate
