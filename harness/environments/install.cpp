#include "environments/install.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/pattern.h"
#include "environments/environment_file.h"
#include "environments/requirements.h"
#include "os/files.h"
#include "os/scratch.h"

namespace crashrate {
namespace {

fs::path requirements_file(const fs::path& prefix) {
  return prefix.parent_path() / "requirements.txt";
}

Strings requirements_in(const Requirements& needs) {
  Strings lines = needs.pip;
  std::erase_if(lines, [](const std::string& line) { return line.starts_with('-'); });
  return lines;
}

/// Such as "3.11.7", or "3.13.1t" without the GIL. Empty if there is no such program.
std::string version_of_python(const std::string& program) {
  constexpr auto script =
      "import platform, sys; print(platform.python_version() + 't' * ('t' in sys.abiflags))";
  return std::string(trim(os::run_command({{program, "-Ic", script}}).out));
}

bool is_range(const std::string& python) {
  return python.find_first_of("<>=!~") == 0;
}

std::optional<std::string> python_with_version(const std::string& version) {
  const bool is_free = version.ends_with('t');
  const std::string range = is_range(version) ? version : "==" + with_gil(version) + ".*";
  Strings programs{"python3"};
  for (int minor = 20; minor >= 6; --minor) {
    if (is_range(version) || split(version, ".t").at(1) == std::to_string(minor))
      add_to(programs, "python3.{}{}", minor, is_free ? "t" : "");
  }
  for (const auto& program : programs) {
    const std::string found = version_of_python(program);
    // A version manager's shim may answer otherwise in another folder, so the real program is taken.
    if (found.ends_with('t') == is_free && is_python_in(found, range)) {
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
    return Pattern("(index-url|no-index)='[^']").found_in(settings) || contains(links, "://") ||
           !os::glob(links.empty() ? "/dev/null" : links, "*").empty();
  }();
  return configured;
}

/// uv refuses or ignores pip's other options.
bool uv_can_read(const Requirements& needs) {
  static const Pattern option("(^| )--?([a-z-]+)");
  static const Strings known{
      "i",    "index-url", "extra-index-url", "no-index",      "f", "find-links", "e", "r", "c",
      "hash", "no-binary", "only-binary",     "require-hashes"};
  return std::ranges::all_of(needs.pip, [](const std::string& line) {
    const std::string name = option.extract(line);
    return name.empty() || contains(known, name);
  });
}

/// conda installs a list of archives as it is, and checks their hashes, but only from a file.
bool is_explicit(const Requirements& needs) {
  return !needs.conda.empty() && needs.python.empty() &&
         std::ranges::all_of(needs.conda, [](const std::string& spec) {
           return contains(spec, "://") && !contains(spec, "::");
         });
}

Strings conda_create(const fs::path& conda, const Requirements& needs, const fs::path& prefix) {
  static const Pattern names_python("(^|::)python([^a-z0-9_-]|$)");
  static const Pattern names_pip("(^|::)pip([^a-z0-9_-]|$)|/pip-[0-9]");
  // With --quiet, micromamba does not say why it cannot solve.
  Strings create = concat({{conda, "create", "--yes", "--prefix", prefix}, channel_flags(needs)});
  // Each build is named, and a channel that comes first must not hide one of another's.
  if (needs.pip_is_complete && needs.channels.size() > 1) create.emplace_back("--no-channel-priority");
  if (is_explicit(needs)) return concat({create, {"--file", prefix.parent_path() / "explicit.txt"}});

  Strings specs = needs.conda;
  if (!needs.python.empty()) {
    std::erase_if(specs, [](const std::string& spec) { return names_python.found_in(spec); });
    specs.push_back((is_range(needs.python) ? "python" : "python=") + with_gil(needs.python));
    if (needs.python.ends_with('t')) specs.emplace_back("python-freethreading");
  }
  const bool needs_pip = !needs.pip.empty() || !needs.forced.empty() || !needs.lock.empty();
  if (needs_pip &&
      std::ranges::none_of(specs, [](const std::string& spec) { return names_pip.found_in(spec); }))
    specs.emplace_back("pip");
  return concat({create, specs});
}

/// The step that makes the prefix, with its Python and its conda packages.
InstallSteps plan_prefix(const Requirements& needs, const fs::path& prefix,
                         const std::optional<fs::path>& uv) {
  const auto conda = find_conda();
  const std::string version = needs.python.empty() ? callers_python() : needs.python;
  const auto python = needs.conda.empty() && !version.empty() ? python_with_version(version) : std::nullopt;
  if (needs.conda.empty() && uv && (python || !conda))
    return {"",
            {{*uv, "venv", "--quiet", "--no-project", "--python",
              python.value_or(version.empty() ? "3" : version), prefix}}};
  const bool stays_empty = needs.pip_is_complete && needs.pip.empty() && needs.forced.empty();
  if (python)
    return {"",
            {concat({{*python, "-m", "venv", prefix}, stays_empty ? Strings{"--without-pip"} : Strings{}})}};
  if (conda) return {conda->filename(), {conda_create(*conda, needs, prefix)}};
  if (needs.conda.empty())
    throw Unavailable(
        "its environment needs Python {}; install that, or uv or micromamba, which can fetch it", version);
  throw Unavailable("its environment needs micromamba, mamba or conda, and none is on the PATH; install one");
}

bool is_unlocked(const Requirements& needs) {
  return extension_of(needs.lock) == ".toml";
}

/// Adds the step that installs a uv.lock, and before it, if need be, those that fetch uv.
void plan_lock(const Requirements& needs, const fs::path& prefix, InstallSteps& steps) {
  const fs::path folder = prefix.parent_path();
  auto uv = os::find_program("uv", os::current_variables());
  if (!uv) {
    uv = folder / "uv/bin/uv";
    steps.commands.push_back(
        {prefix / "bin/python3", "-m", "pip", "install", "--no-input", "--target", folder / "uv", "uv"});
  }
  const fs::path project = fs::path(needs.lock).parent_path();
  const Strings sync{"env",
                     "UV_PROJECT_ENVIRONMENT=" + prefix.string(),
                     *uv,
                     "sync",
                     "--inexact",
                     "--python",
                     prefix / "bin/python3",
                     "--project"};
  if (is_unlocked(needs)) {
    steps.commands.push_back(concat({sync, {folder / "project", "--no-install-project"}}));
    if (is_package(needs.lock))
      steps.commands.push_back(
          {*uv, "pip", "install", "--python", prefix / "bin/python3", "--no-deps", "-e", project});
  } else if (stand_in_project(needs.lock).empty()) {
    steps.commands.push_back(concat({sync, {project, "--frozen"}}));
  } else {
    // Only the project's own file says which groups it wants, and they may conflict.
    const Strings alone = concat({sync, {folder, "--frozen", "--no-install-workspace"}});
    steps.otherwise[steps.commands.emplace_back(concat({alone, {"--all-groups"}}))] = alone;
  }
}

/// Building a project writes into its folder, so a copy is built. A new copy is in no installer's cache.
class ProjectCopies {
 public:
  explicit ProjectCopies(const fs::path& folder) : folder_(folder) {}

  /// The line, with a copy in place of any folder that it names.
  std::string redirect(const std::string& line) {
    const fs::path project = local_path_in(line);
    if (line.starts_with('-') || !os::is_folder(project)) return line;
    const fs::path copy = folder_.path() / std::to_string(originals_.size());
    fs::create_directory(copy);
    for (const auto& entry : fs::directory_iterator(project)) {
      if (os::is_prefix(entry) || os::is_file(entry.path() / "store.db") || os::is_within(copy, entry))
        continue;
      fs::copy(entry, copy / entry.path().filename(),
               fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    }
    originals_[copy.lexically_relative(folder_.path().parent_path())] = file_address(project);
    // pip takes extras after a path, but not after an address.
    static const Pattern parts(R"(^[^[]*(\[[^\]]*\])?[^;]*(;.*)?$)");
    const Strings kept = parts.search(line).value_or(Strings(3));
    return fmt::format("./{}{} {}", copy.lexically_relative(folder_.path().parent_path()).string(), kept[1],
                       kept[2]);
  }

  /// Has the installed packages name the folders that they really came from.
  void restore_addresses(const fs::path& prefix) const {
    for (const auto& record : os::glob(prefix, "lib/python*/site-packages/*.dist-info/direct_url.json")) {
      for (const auto& [copy, address] : originals_) {
        if (contains(os::read_file(record), copy + "\""))
          os::publish_file(record, fmt::format(R"({{"url": "{}", "dir_info": {{}}}})", address));
      }
    }
  }

 private:
  os::TemporaryFolder folder_;
  Variables originals_;
};

void write_install_files(const Requirements& needs, const fs::path& folder, ProjectCopies& copies) {
  const auto write = [&](const char* name, const Strings& lines) {
    os::write_file(folder / name, join(lines, "\n") + "\n");
  };
  Strings lines;
  for (const auto& line : needs.pip) lines.push_back(copies.redirect(line));
  const Strings constrained = needs.constraints.empty() ? Strings{} : Strings{"-c constraints.txt"};
  Strings forced = needs.forced;
  std::ranges::copy_if(needs.pip, std::back_inserter(forced), [](const std::string& line) {
    return line.starts_with('-') && !line.starts_with("-e");
  });
  write("requirements.txt", concat({lines, constrained}));
  write("constraints.txt", needs.constraints);
  write("forced.txt", forced);
  write("pins.txt", requirements_in(needs));
  write("explicit.txt", concat({{"@EXPLICIT"}, needs.conda}));
  if (is_unlocked(needs)) {
    // uv writes its lock beside the file that it reads.
    fs::create_directory(folder / "project");
    for (const auto& entry : fs::directory_iterator(fs::path(needs.lock).parent_path())) {
      if (entry.path().filename() != "pyproject.toml" && entry.path().filename() != "uv.lock")
        fs::create_symlink(entry, folder / "project" / entry.path().filename());
    }
    write("project/pyproject.toml", {package_file_text(needs.lock)});
  } else if (const std::string project = needs.lock.empty() ? "" : stand_in_project(needs.lock);
             !project.empty()) {
    write("pyproject.toml", {project});
    write("uv.lock", {package_file_text(needs.lock)});
  }
}

}  // namespace

bool is_python_in(const std::string& version, const std::string& range) {
  static const Pattern clause(R"(^([<>=!~]+)([0-9.]*[0-9])(\.\*)?)");
  const auto numbers = [](const std::string& text, std::size_t count) {
    std::vector<std::int64_t> parts;
    for (const auto& part : split(text, ".abrct")) parts.push_back(to_integer(part).value_or(0));
    parts.resize(count);
    return parts;
  };
  return !version.empty() && std::ranges::all_of(split(range, ","), [&](const std::string& text) {
    const Strings found = clause.search(text).value_or(Strings(4));
    const std::string& sign = found[1];
    const std::size_t given = split(found[2], ".").size();
    const auto compare = [&](std::size_t count) {
      return numbers(version, count) <=> numbers(found[2], count);
    };
    const auto order = compare(found[3].empty() ? 3 : given);
    if (sign == "~=") return std::is_gteq(order) && std::is_eq(compare(given - 1));
    if (sign == "!=") return std::is_neq(order);
    return sign.empty() ||
           (std::is_eq(order) ? contains(sign, "=") : contains(sign, std::is_lt(order) ? "<" : ">"));
  });
}

std::string with_gil(const std::string& python) {
  return python.substr(0, python.find('t'));
}

std::string callers_python() {
  static const std::string version = version_of_python("python3");
  return version;
}

std::optional<fs::path> find_conda() {
  const Variables variables = os::current_variables();
  // An activated conda is a shell function, and its program is often not on the PATH.
  for (const auto& name : Strings{"micromamba", "mamba", os::lookup(variables, "MAMBA_EXE"), "conda",
                                  os::lookup(variables, "CONDA_EXE")}) {
    if (auto found = os::find_program(name, variables)) return found;
  }
  return std::nullopt;
}

Strings channel_flags(const Requirements& needs) {
  Strings flags{"--override-channels"};
  for (const auto& channel : needs.channels.empty() ? Strings{"conda-forge"} : needs.channels)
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

InstallSteps plan_install(const Requirements& needs, const fs::path& prefix) {
  const auto uv = pip_has_own_sources() || !uv_can_read(needs)
                      ? std::nullopt
                      : os::find_program("uv", os::current_variables());
  InstallSteps steps = plan_prefix(needs, prefix, uv);
  if (!needs.lock.empty()) plan_lock(needs, prefix, steps);

  const std::string interpreter = prefix / "bin/python3";
  // Left to itself, uv takes a package only from the first index that has it, where pip looks in all.
  const Strings install =
      uv ? concat({{*uv, "pip", "install", "--python", interpreter},
                   index_flags(needs).empty() ? Strings{} : Strings{"--index-strategy", "unsafe-best-match"}})
         : Strings{interpreter, "-m", "pip", "install", "--no-input"};
  const auto is_package_line = [](const std::string& line) {
    return !line.starts_with("--") && !line.starts_with("-f") && !line.starts_with("-i");
  };
  const auto is_exact = [](const std::string& line) { return contains(line, "==") || contains(line, "://"); };
  if (std::ranges::any_of(needs.pip, is_package_line)) {
    const Strings& command =
        steps.commands.emplace_back(concat({install,
                                            needs.pip_is_complete ? Strings{"--no-deps"} : Strings{},
                                            {"-r", requirements_file(prefix)}}));
    // `pip freeze` writes pins that conflict for any environment in which one install has upgraded another's
    // dependency.
    if (!needs.pip_is_complete && std::ranges::all_of(requirements_in(needs), is_exact))
      steps.otherwise[command] = concat(
          {command, uv ? Strings{"--overrides", "pins.txt"} : Strings{"--use-deprecated=legacy-resolver"}});
  }
  if (!needs.forced.empty())
    steps.commands.push_back(concat({install, {"-r", prefix.parent_path() / "forced.txt"}}));
  if (steps.tools.empty() || steps.commands.size() > 1)
    steps.tools +=
        fmt::format("{}{}", steps.tools.empty() ? "" : " and ", uv || !needs.lock.empty() ? "uv" : "pip");
  return steps;
}

void run_install(const InstallSteps& steps, const Requirements& needs, const fs::path& prefix,
                 const Notify& notify) {
  static const Pattern conflict("No solution found|ResolutionImpossible|are incompatible with the");
  const fs::path folder = prefix.parent_path();
  ProjectCopies copies(folder);
  write_install_files(needs, folder, copies);

  std::string log;
  for (const auto& command : steps.commands) {
    const auto run = [&](const Strings& words) {
      return os::run_command({words, installer_variables(), os::Seconds(4 * 3600), folder});
    };
    auto result = run(command);
    if (!result.succeeded() && steps.otherwise.contains(command) && conflict.found_in(result.err)) {
      result = run(steps.otherwise.at(command));
      if (result.succeeded())
        notify(
            command.back() == requirements_file(prefix)
                ? "its pins conflict with what the packages ask for, and were installed as they are written"
                : "its groups conflict, so only uv's default ones were installed");
    }
    log += fmt::format("$ {}\n{}{}", shell_join(command), result.out, result.err);
    os::write_file(folder / "install.log", log);
    if (!result.succeeded()) {
      throw Unavailable("its environment does not install ({}):\n    {}", result.failure, last_words(result));
    }
  }
  copies.restore_addresses(prefix);
}

std::string last_words(const os::CommandResult& result) {
  constexpr std::size_t most = 20;
  Strings lines = split(trim(result.err).empty() ? result.out : result.err, "\r\n");
  std::erase_if(lines, [](const std::string& line) {
    return trim(line).empty() || contains(line, "Shard Index") || line.starts_with("[notice]");
  });
  lines.erase(lines.begin(), lines.end() - std::min(lines.size(), most));
  for (auto& line : lines) line = one_line(line, 200);
  return join(lines, "\n    ");
}

}  // namespace crashrate
