#include "cases/targets.h"

#include "base/error.h"
#include "cases/ctest.h"
#include "cases/origin.h"
#include "os/files.h"
#include "os/variables.h"
#include "shipped/shipped.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

std::vector<fs::path> case_files_in(const fs::path& folder) {
  auto files = os::glob(folder, "*");
  std::erase_if(files, [](const fs::path& file) { return extension_of(file) != ".toml"; });
  return files;
}

std::optional<fs::path> case_file_for(const std::string& name) {
  if (extension_of(name) == ".toml") return os::is_file(name) ? std::optional<fs::path>(name) : std::nullopt;
  if (contains(name, "/")) return std::nullopt;
  for (const auto& file : named_case_files()) {
    if (file.stem() == name) return file;
  }
  return std::nullopt;
}

std::vector<Case> cases_in_file(const fs::path& file, Variants variants) {
  auto cases = read_case_file(file);
  if (variants == Variants::default_only) cases.resize(1);
  return cases;
}

std::vector<Case> cases_in_folder(const fs::path& folder, Variants variants) {
  std::vector<Case> cases;
  for (const auto& file : case_files_in(folder))
    std::ranges::move(cases_in_file(file, variants), std::back_inserter(cases));
  if (cases.empty()) throw InputError("the folder {} holds no .toml case file", folder.string());
  return cases;
}

Case variant_in_file(const fs::path& file, const std::string& variant) {
  Strings variants;
  for (const auto& spec : read_case_file(file)) {
    if (spec.variant == variant) return spec;
    variants.push_back(spec.variant);
  }
  throw InputError("{} has no variant \"{}\"; {}", file.stem().string(), variant, suggest(variant, variants));
}

Case source_case(const fs::path& file) {
  Case spec{.name = file.stem(), .origin = origin_of(file), .work = {.directory = fs::current_path()}};
  set_source(spec, fs::absolute(file));
  return spec;
}

[[noreturn]] void reject_target(const std::string& target) {
  const std::string name = target.substr(0, target.rfind(':'));
  if (os::is_file(target) || os::find_program(target, os::current_variables()))
    throw InputError("{0} is not a case, .toml, {1} file; to run it as a command, write: -- {0}", target,
                     source_extensions());
  if (contains(name, "/") || fs::path(name).has_extension()) throw InputError("there is no file {}", name);
  Strings known;
  for (const auto& file : named_case_files()) known.push_back(file.stem());
  throw InputError("no case is named \"{}\"; {}", name, suggest(name, known));
}

}  // namespace

std::vector<Case> resolve_target(const std::string& target, Variants variants) {
  if (is_source(target)) return {source_case(target)};
  // A folder of cases is never hidden by a case of its name, and finding it needs no cache.
  if (!target.empty() && !case_files_in(target).empty()) return cases_in_folder(target, variants);
  if (const auto file = case_file_for(target)) return cases_in_file(*file, variants);
  if (os::is_folder(target))
    return is_ctest_folder(target) ? ctest_cases(target) : cases_in_folder(target, variants);
  if (const auto colon = target.find(':');
      colon != std::string::npos && is_ctest_folder(target.substr(0, colon)))
    return ctest_cases(target.substr(0, colon), target.substr(colon + 1));
  if (const auto colon = target.rfind(':'); colon != std::string::npos) {
    if (const auto file = case_file_for(target.substr(0, colon))) {
      return {variant_in_file(*file, target.substr(colon + 1))};
    }
  }
  reject_target(target);
}

Case command_case(const Strings& command) {
  return {.name = join(command, " "), .work = {.directory = fs::current_path(), .command = command}};
}

std::vector<fs::path> named_case_files() {
  auto files = case_files_in("cases");
  for (const auto& file : case_files_in(shipped_root() / "cases")) {
    if (!contains(files, file.stem(), &fs::path::stem)) files.push_back(file);
  }
  return files;
}

}  // namespace crashrate
