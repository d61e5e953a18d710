#include "workload/kind.h"

#include "os/files.h"

// The first kind that takes a workload is its kind.
#define EACH_KIND(KIND) \
  KIND(cpp_kind)        \
  KIND(script_kind)     \
  KIND(notebook_kind)   \
  KIND(pytest_kind)     \
  KIND(command_kind)

namespace crashrate {

#define DECLARE(function) std::unique_ptr<WorkloadKind> function();
EACH_KIND(DECLARE)
#undef DECLARE

namespace {

const auto& all_kinds() {
#define MAKE(function) function(),
  static const std::array kinds{EACH_KIND(MAKE)};
#undef MAKE
  return kinds;
}

}  // namespace

bool WorkloadKind::takes(const Workload& work) const {
  return contains(extensions(), extension_of(work.source));
}

const WorkloadKind& kind_of(const Workload& work) {
  return **std::ranges::find_if(all_kinds(), [&](const auto& kind) { return kind->takes(work); });
}

bool is_source(const fs::path& file) {
  return !kind_of({.source = file}).extensions().empty();
}

std::string source_extensions() {
  Strings all;
  for (const auto& kind : all_kinds()) {
    if (!kind->extensions().empty()) all.push_back(kind->extensions().front());
  }
  return join({all.begin(), all.end() - 1}, ", ") + " or " + all.back();
}

void set_source(Case& spec, const fs::path& file) {
  if (!is_source(file))
    throw InputError("{} is not a {} file; run anything else as a command", file.string(),
                     source_extensions());
  if (!os::is_file(file)) throw InputError("there is no file {}", file.string());
  kind_of({.source = file}).check_source(file);
  spec.work.source = file;
  spec.work.command.clear();
}

void take_source_from_command(Case& spec) {
  for (const auto& kind : all_kinds()) kind->take_from_command(spec);
}

Variables placeholders_of(const Case& spec) {
  Variables values;
  if (!spec.file.empty()) values["case_dir"] = spec.file.parent_path();
  const Variables built_in = values;
  for (const auto& [name, value] : spec.work.params) values[name] = expand(value, built_in);
  return values;
}

Strings arguments_of(const Workload& work, const Variables& values) {
  Strings words;
  for (const auto& argument : work.arguments) words.push_back(expand(argument, values));
  for (const auto& [name, value] : work.params)
    add_to(words, "--{}={}", name, values.contains(name) ? values.at(name) : value);
  return words;
}

bool runs_in_its_place(const Case& spec) {
  // Where writes are real, the fence could not show a file without making one.
  const auto holds_it = [&](const std::string& folder) { return os::is_within(spec.work.place, folder); };
  return !spec.work.place.empty() && spec.fence.is_up && std::ranges::none_of(spec.fence.writable, holds_it);
}

}  // namespace crashrate
