#include "evidence/repro.h"

#include <boost/algorithm/string.hpp>

#include "base/pattern.h"
#include "environments/checkout.h"
#include "environments/packages.h"
#include "environments/requirements.h"
#include "evidence/layout.h"
#include "model/notebook.h"
#include "model/serial.h"
#include "os/files.h"
#include "os/variables.h"
#include "report/conditions.h"
#include "workload/python.h"

namespace crashrate {
namespace {

std::string masked_file(const fs::path& file, const std::string& bytes, const Layout& layout, Mask& mask,
                        bool& was_masked) {
  if (is_binary(bytes)) return bytes;
  std::string text = layout.with_names(bytes);
  // Its outputs may hold anything, and a maintainer needs none of them.
  if (is_notebook(file) && holds_cells(plain_text(text))) text = source_text(file, text);
  std::string masked = mask.file(file, text);
  was_masked |= masked != text;
  return masked;
}

/// The folders among the files that Python must search, besides those that it does by itself.
Strings module_folders(const Arm& arm, const Case& spec, const Layout& layout,
                       const std::set<fs::path>& files) {
  std::vector<fs::path> candidates;
  for (const auto& entry : split(os::lookup(arm.conditions.variables, "PYTHONPATH"), ":"))
    candidates.push_back(fs::weakly_canonical(home_folder(spec) / entry));
  const bool has_installed_copy = std::ranges::any_of(files, [&](const fs::path& file) {
    return layout.place_of(file).starts_with(Layout::packages_folder);
  });
  for (const auto& package : arm.conditions.packages) {
    const fs::path project = project_of(package);
    // The sources of a copy that the build installs would hide that copy.
    const bool is_installed_by_build =
        has_installed_copy && spec.software.build && os::is_within(project, spec.software.build->folder);
    if (!project.empty() && !is_installed_by_build)
      candidates.insert(candidates.end(), {project / "src", project});
  }
  Strings folders;
  const auto add = [&](const std::string& name) {
    if (!contains(folders, name)) folders.push_back(name);
  };
  for (const auto& folder : candidates) {
    if (layout.has(folder)) add(layout.name_of(folder));
  }
  if (has_installed_copy) add(fs::path(Layout::packages_folder).lexically_relative(layout.directory()));
  return folders;
}

/// An editable project goes into a bundle as plain modules, so a command that it installed must be spelled
/// out.
Strings without_entry_point(const Arm& arm, Strings command) {
  static const Pattern entry(R"(^from ([A-Za-z0-9_.]+) import ([A-Za-z0-9_]+)$)");
  if (command.empty() || arm.conditions.environment.empty() || contains(command[0], "/")) return command;
  const std::string script = os::read_or_empty(fs::path(arm.conditions.environment) / "bin" / command[0]);
  const auto found = script.starts_with("#!") ? entry.search(script) : std::nullopt;
  const auto provides = [&](const Package& package) {
    const fs::path project = project_of(package);
    const std::string top = split(found->at(1), ".").at(0);
    return !project.empty() && !os::glob(project, fmt::format("{{src/,}}{}{{.py,}}", top)).empty();
  };
  if (!found || std::ranges::none_of(arm.conditions.packages, provides)) return command;
  command[0] = fmt::format("import sys; {}; sys.exit({}())", found->at(0), found->at(2));
  return concat({{"python3", "-c"}, command});
}

Workload portable_work(const Arm& arm, const Case& spec, const Layout& layout) {
  Workload work = spec.work;
  work.place.clear();
  work.draft = {};
  work.lists_tests = false;
  work.env = variables_to_set(arm);
  if (!spec.work.env.contains("PYTHONPATH")) work.env.erase("PYTHONPATH");
  edit_texts(work, [&](std::string& text) { text = with_case_folder(text, spec); });
  // A replay activates the environment.
  if (!work.command.empty() && contains(work.command[0], "/") &&
      os::is_within(path_named(spec, work.command[0]).lexically_normal(), arm.conditions.environment))
    work.command[0] = fs::path(work.command[0]).filename();
  for (auto* words : {&work.command, &work.arguments}) {
    for (auto& word : *words) {
      word = expand(word, placeholders_of(spec));
      std::error_code too_long;
      const fs::path path = fs::weakly_canonical(path_named(spec, word), too_long);
      const bool is_program = &word == work.command.data() && (contains(word, "/") || !spec.file.empty());
      if (layout.has(path) && !word.empty() &&
          (is_program || (&word != work.command.data() &&
                          layout.name_of(path) != fs::path(word).lexically_normal() && !os::is_folder(path))))
        word = (is_program ? "./" : "") + layout.name_of(path);
    }
  }
  edit_texts(work, [&](std::string& text) { text = layout.with_names(text); });
  work.command = without_entry_point(arm, work.command);
  return work;
}

Strings doubts_about(const Arm& arm, const std::optional<UsedFiles>& used) {
  Strings doubts;
  if (!used || !used->was_watched)
    doubts.emplace_back(
        "No trial's use of files was recorded, which takes tracing, so it has only the files that the run "
        "named.");
  if (used && used->is_partial)
    doubts.emplace_back("The trial used too many files to record them all, so some may be missing.");
  for (const auto& package : arm.conditions.packages) {
    if (package.source.starts_with("file://") && package.manager == "pip" && project_of(package).empty())
      add_to(doubts, "{} was installed from {}, which is not included.", package.name,
             local_path_in(package.source).filename().string());
  }
  return doubts;
}

void point_work_at_files(Repro& repro, const Collected& all, const Layout& layout) {
  Workload& work = repro.work;
  work.directory =
      !work.command.empty() || !repro.files.empty() || !repro.folders.empty() || !all.products.empty()
          ? layout.directory()
          : "";
  if (!work.source.empty())
    work.source = repro.sources.empty() ? work.source.filename().string() : repro.sources.front().path;
  if (!work.input.empty())
    work.input =
        all.files.contains(work.input) ? fs::path(layout.place_of(work.input)) : work.input.filename();
  if (kind_of(work).takes_imports()) work.imports = work.preload = {};
}

void mask_work(Repro& repro, Mask& mask) {
  Workload& work = repro.work;
  const Workload plain = std::exchange(work, mask.all(Case{.work = work}).work);
  std::tie(work.directory, work.source, work.input) = std::tie(plain.directory, plain.source, plain.input);
  repro.was_masked |= std::tie(work.command, work.arguments, work.params, work.env) !=
                          std::tie(plain.command, plain.arguments, plain.params, plain.env) ||
                      client_line(work.serving) != client_line(plain.serving);
}

void add_files(const Collected& all, const Layout& layout, Mask& mask, Repro& repro) {
  for (const auto& [path, bytes] : all.files) {
    const std::string place = layout.place_of(path);
    (all.products.contains(path) ? repro.binaries : repro.files)
        .push_back({place, masked_file(path, bytes, layout, mask, repro.was_masked)});
    if (all.of_project.contains(path)) repro.of_project.push_back(place);
    const bool is_code =
        (extension_of(path) == ".py" && !is_test_module(path)) || bytes.starts_with("\177ELF");
    if (all.only_for_build.contains(path) || (is_code && (!all.builds || all.of_project.contains(path))))
      repro.project.code.push_back(place);
  }
}

/// A checkout's files get the paths that they have in the user's repository, and so lie among the others.
void move_to_repository(Arm& arm, Collected& all, Strings& folders) {
  Relocation back(arm.spec.software.build.value().folder, arm.spec.software.checkout.value().repository);
  arm.spec = visited(arm.spec, back);
  arm.conditions = visited(arm.conditions, back);
  arm.details = visited(arm.details, back);
  visit_texts(folders, back);
  for (auto* table : {&all.files, &all.left_out}) {
    for (auto& [path, value] : std::exchange(*table, {})) (*table)[back.moved(path)] = std::move(value);
  }
  for (auto* paths : {&all.of_project, &all.only_for_build, &all.products}) {
    for (const auto& path : std::exchange(*paths, {})) paths->insert(back.moved(path));
  }
}

}  // namespace

Repro make_repro(const Arm& given, const std::optional<UsedFiles>& used, const fs::path& copies,
                 const FileChoice& choice, Mask& mask) {
  Arm arm = given;
  arm.spec = where_built(given.spec);
  Collected all = collect(arm, arm.spec, used.value_or(UsedFiles{}), copies, choice, mask);
  Strings written = used ? used->folders_written : Strings{};
  if (arm.spec.software.checkout) move_to_repository(arm, all, written);
  const Case& spec = arm.spec;
  const fs::path top =
      spec.software.build ? spec.software.build->folder : os::repository_holding(home_folder(spec));

  std::set<fs::path> paths = all.products;
  for (const auto& source : arm.details.sources) paths.insert(source.path);
  for (const auto& [path, bytes] : all.files) paths.insert(path);
  const Layout layout(paths, home_folder(spec), written, own_identity().home, all.builds ? top : "");

  Repro repro{.work = portable_work(arm, spec, layout), .doubts = doubts_about(arm, used)};
  for (auto [path, text] : arm.details.sources) {
    if (kind_of(spec.work).takes_imports())
      text = python_with_imports(text, arm.conditions.preload, spec.work.imports);
    repro.sources.push_back({layout.place_of(path), masked_file(path, text, layout, mask, repro.was_masked)});
  }
  add_files(all, layout, mask, repro);
  for (const auto& folder : written) {
    if (layout.has(folder) && layout.place_of(folder) != ".")
      repro.folders.push_back(layout.place_of(folder));
  }
  for (const auto& [path, reason] : all.left_out) {
    const bool is_near = os::is_within(path, home_folder(spec));
    repro.left_out.push_back(
        {mask.text(is_near ? path.lexically_relative(home_folder(spec)) : path), reason});
  }
  if (const Strings folders = module_folders(arm, spec, layout, paths); !folders.empty())
    repro.work.env["PYTHONPATH"] = join(folders, ":");
  if (!top.empty()) std::tie(repro.project.top, repro.project.part) = layout.relation_to(top);
  if (spec.software.build)
    repro.build = mask.code(
        boost::replace_all_copy(with_case_folder(spec.software.build->command, spec), top.string(), "$PWD"));
  repro.has_sources_of_build = all.builds;
  point_work_at_files(repro, all, layout);
  mask_work(repro, mask);
  return repro;
}

}  // namespace crashrate
