#include "workload/command.h"

#include <set>

#include "base/pattern.h"
#include "os/files.h"

namespace crashrate {
namespace {

/// A case runs in a fresh folder, so a word that names something beside its file is made absolute. A bare
/// word must name a file, or `-m package` and `make test` would be taken for paths.
std::string anchored(const std::string& word, bool is_program, const fs::path& folder) {
  const fs::path path = folder / word;
  if (contains(word, "/")) return os::is_file(path) || os::is_folder(path) ? path.string() : word;
  const bool is_there = is_program ? os::is_executable(path) : os::is_file(path);
  return is_there ? path.string() : word;
}

/// Braces are common in scripts, so an unknown name in them is an error only if a parameter is unused.
void reject_misspelt_placeholder(const Case& spec) {
  static const Pattern placeholder(R"((^|[^$])\{([A-Za-z_][A-Za-z0-9_-]*)\})");
  Strings unused;
  for (const auto& param : spec.work.params) {
    if (!receives_param(spec, param.first)) unused.push_back(param.first);
  }
  Variables known = placeholders_of(spec);
  known.insert({{"trial", ""}, {"seed", ""}, {"tmp", ""}});
  for (const auto& word : unused.empty() ? UserCommand{} : spec.work.command) {
    const std::string name = placeholder.extract(expand(word, known));
    if (!name.empty() && likely_meant(name, unused))
      throw InputError("{}: its command has {{{}}}, which is no parameter; {}", label(spec), name,
                       suggest(name, unused));
  }
}

}  // namespace

Strings plain_command(const Case& spec) {
  reject_misspelt_placeholder(spec);
  const Variables values = placeholders_of(spec);
  Strings words;
  for (const auto& word : spec.work.command) {
    const std::string expanded = expand(word, values);
    words.push_back(spec.file.empty() ? expanded
                                      : anchored(expanded, words.empty(), spec.file.parent_path()));
  }
  return words;
}

void CommandKind::check_settings(const Case& spec) const {
  if (!spec.work.arguments.empty())
    throw InputError("{}: arguments go with a source; put them in its command", label(spec));
}

/// The scripts that it names.
std::vector<fs::path> CommandKind::sources(const Case& spec) const {
  std::vector<fs::path> scripts;
  // A word may itself be a line for a shell.
  Strings words = spec.work.command;
  for (const auto& word : spec.work.command)
    std::ranges::move(split(word, " \t\n;&|"), std::back_inserter(words));
  std::set<std::string> met;
  for (const auto& word : words) {
    const auto file = path_named(spec, with_case_folder(word, spec));
    if (!met.insert(file).second) continue;
    const bool is_script =
        extension_of(word) == ".py" || extension_of(word) == ".sh" || os::starts_with_bytes(file, "#!");
    if (os::is_file(file) && is_script && os::try_open(file).is_open()) scripts.push_back(file);
  }
  return scripts;
}

bool CommandKind::runs_python(const Case& spec) const {
  static const Pattern python(R"((?i)python|\.py\b|torchrun|pytest)");
  return python.found_in(shell_join(spec.work.command));
}

Starter CommandKind::starter(const Case& spec, const Host& /*host*/) const {
  return {[spec](const Notify&) { return plain_command(spec); }};
}

Strings CommandKind::modules(const Workload& work) const {
  Strings names;
  for (std::size_t index = 0; index < work.command.size(); ++index) {
    if (index == 0 || work.command[index - 1] == "-m")
      names.push_back(fs::path(work.command[index]).filename());
  }
  return names;
}

std::unique_ptr<WorkloadKind> command_kind() {
  return std::make_unique<CommandKind>();
}

}  // namespace crashrate
