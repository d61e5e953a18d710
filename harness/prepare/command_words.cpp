#include "base/pattern.h"
#include "os/files.h"
#include "prepare/launch.h"

namespace crashrate {
namespace {

namespace fs = std::filesystem;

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
  Words unused;
  for (const auto& param : spec.work.params) {
    if (!receives_param(spec, param.first)) unused.push_back(param.first);
  }
  Variables known = placeholders_of(spec);
  known.insert({{"trial", ""}, {"seed", ""}, {"tmp", ""}});
  for (const auto& word : unused.empty() ? UserCommand{} : spec.work.command) {
    const std::string name = placeholder.extract(expand(word, known));
    if (const auto advice = suggest(name, unused); !name.empty() && advice.ends_with('?')) {
      throw InputError("{}: its command has {{{}}}, which is no parameter; {}", label(spec), name, advice);
    }
  }
}

}  // namespace

Variables placeholders_of(const Case& spec) {
  Variables values;
  if (!spec.file.empty()) values["case_dir"] = spec.file.parent_path();
  const Variables built_in = values;
  for (const auto& [name, value] : spec.work.params) values[name] = expand(value, built_in);
  return values;
}

Words plain_command(const Case& spec) {
  reject_misspelt_placeholder(spec);
  const Variables values = placeholders_of(spec);
  Words words;
  for (const auto& word : spec.work.command) {
    const std::string expanded = expand(word, values);
    words.push_back(spec.file.empty() ? expanded
                                      : anchored(expanded, words.empty(), spec.file.parent_path()));
  }
  return words;
}

}  // namespace crashrate
