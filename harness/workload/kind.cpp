#include "workload/kind.h"

#include <boost/algorithm/string.hpp>
#include <ranges>
#include <set>

#include "os/cache.h"
#include "os/files.h"
#include "os/machine.h"

// The first kind that takes a workload is its kind.
#define EACH_KIND(KIND) \
  KIND(cpp_kind)        \
  KIND(cuda_kind)       \
  KIND(script_kind)     \
  KIND(notebook_kind)   \
  KIND(pytest_kind)     \
  KIND(googletest_kind) \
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

int compiles_at_once() {
  // A compile against torch takes about a gigabyte.
  return std::min(os::usable_cpus(), 4);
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

std::string with_case_folder(std::string text, const Case& spec) {
  if (spec.file.empty()) return text;
  std::vector<std::pair<std::string, fs::path>> forms{{"{case_dir}", spec.file.parent_path()}};
  while (contains(text, forms.back().first + "/.."))
    forms.emplace_back(forms.back().first + "/..", forms.back().second.parent_path());
  for (const auto& [form, folder] : forms | std::views::reverse)
    boost::replace_all(text, form, folder.string());
  return text;
}

std::string with_literal_paths(std::string text, const Case& spec) {
  if (!contains(text, "{")) return text;
  const Workload& work = spec.work;
  std::set<fs::path> starts;
  for (const fs::path& path :
       {work.directory, work.source, work.place, spec.file, spec.software.environment, os::cache_root()}) {
    fs::path start;
    for (const auto& name : path) {
      start /= name;
      if (escaped_for_trial(name) != name) starts.insert(start);
    }
  }
  // The longest first, since it holds the others.
  for (const auto& start : starts | std::views::reverse)
    boost::replace_all(text, start.string(), escaped_for_trial(start));
  return text;
}

Variables variables_of(const Case& spec) {
  Variables variables;
  for (const auto& [name, value] : spec.work.env)
    variables[name] = with_literal_paths(expand(with_case_folder(value, spec), placeholders_of(spec)), spec);
  return variables;
}

Strings arguments_of(const Workload& work, const Variables& values) {
  Strings words;
  for (const auto& argument : work.arguments) words.push_back(expand(argument, values));
  for (const auto& [name, value] : work.params)
    add_to(words, "--{}={}", name, values.contains(name) ? values.at(name) : value);
  return words;
}

bool is_test_module(const fs::path& file) {
  const std::string name = file.filename();
  return name.ends_with(".py") &&
         (name.starts_with("test_") || name.ends_with("_test.py") || name == "conftest.py");
}

bool runs_in_its_place(const Case& spec) {
  // Where writes are real, the fence could not show a file without making one.
  const auto holds_it = [&](const std::string& folder) { return os::is_within(spec.work.place, folder); };
  return !spec.work.place.empty() && !kind_of(spec.work).is_compiled() && spec.fence.is_up &&
         std::ranges::none_of(spec.fence.writable, holds_it);
}

}  // namespace crashrate
