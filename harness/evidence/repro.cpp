#include "evidence/repro.h"

#include <fnmatch.h>

#include "base/error.h"
#include "base/pattern.h"
#include "environments/checkout.h"
#include "environments/packages.h"
#include "environments/requirements.h"
#include "evidence/layout.h"
#include "model/notebook.h"
#include "os/files.h"
#include "os/variables.h"
#include "report/conditions.h"
#include "workload/python.h"

namespace crashrate {
namespace {

/// The files of a workload, by their paths on this machine.
struct Collected {
  std::map<fs::path, std::string> files;
  std::map<fs::path, std::string> left_out;  ///< With the reason.
  std::set<fs::path> chosen;                 ///< By the user.
};

void collect_used(const UsedFile& file, const fs::path& copies, Collected& all) {
  // A store that was copied without its files still has the digest.
  for (const auto& place : file.digest.empty() ? std::vector<fs::path>{}
                                               : std::vector<fs::path>{copies / file.digest, file.path}) {
    const auto bytes = os::is_file(place) ? os::try_read_file(place) : std::nullopt;
    if (!bytes || sha256(*bytes) != file.digest) continue;
    all.files.emplace(file.path, *bytes);
    return;
  }
  all.left_out[file.path] = file.digest.empty() ? file.why_not_kept : "it has changed since the run";
}

std::vector<fs::path> files_matching(const std::string& pattern) {
  std::vector<fs::path> files;
  for (const auto& found : os::glob(fs::current_path(), os::with_any_depth(pattern))) {
    if (os::is_file(found)) files.push_back(found.lexically_normal());
  }
  if (files.empty()) throw InputError("--include {} matches no file", pattern);
  return files;
}

void apply_choice(const FileChoice& choice, Collected& all) {
  for (const auto& pattern : choice.include) {
    for (const auto& file : files_matching(pattern)) {
      if (os::size_of_file(file) > 100 << 20) throw InputError("{} is too large for a bundle", file.string());
      all.files.try_emplace(file, os::read_file(file));
      all.left_out.erase(file);
      all.chosen.insert(file);
    }
  }
  for (const auto& pattern : choice.exclude) {
    const auto removed = std::erase_if(all.files, [&](const auto& entry) {
      const auto matches = [&](const fs::path& name) {
        return fnmatch(fs::path(pattern).lexically_normal().c_str(), name.c_str(), FNM_LEADING_DIR) == 0;
      };
      const fs::path& file = entry.first;
      if (!matches(file) && !matches(file.filename()) &&
          !matches(file.lexically_relative(fs::current_path())))
        return false;
      all.left_out[file] = "it was excluded";
      return true;
    });
    if (removed == 0)
      throw InputError("--exclude {} matches none of the files that a bundle would add to the source",
                       pattern);
  }
}

/// Masking could not mend a binary file.
void leave_out_binary_secrets(const Mask& mask, Collected& all) {
  std::erase_if(all.files, [&](const auto& entry) {
    if (!is_binary(entry.second) || all.chosen.contains(entry.first) || !mask.knows_secret_in(entry.second))
      return false;
    all.left_out[entry.first] = "it holds a secret, and is not text";
    return true;
  });
}

/// Data outside the project is not watched, but the command line may name it.
void note_named_files(const Case& spec, Collected& all) {
  Workload work = spec.work;
  if (!work.command.empty()) work.command.erase(work.command.begin());
  edit_texts(work, [&](const std::string& text) {
    const fs::path home = home_folder(spec);
    const fs::path path = (home / text.substr(text.find('=') + 1)).lexically_normal();
    if (!os::is_file(path) || all.files.contains(path)) return;
    if (!os::is_within(path, home)) {
      all.left_out.try_emplace(path, "it is outside the project's folders");
    } else if (contains(path.parent_path().string().substr(home.string().size()), "/.")) {
      all.left_out.try_emplace(path, "it is in a hidden folder");
    }
  });
}

std::string masked_file(const fs::path& file, const std::string& bytes, const Layout& layout, Mask& mask,
                        bool& was_masked) {
  if (is_binary(bytes)) return bytes;
  std::string text = layout.with_names(bytes);
  // Its outputs may hold anything, and a maintainer needs none of them.
  if (is_notebook(file) && holds_cells(plain_text(text))) text = notebook_of(code_cells(text));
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
  for (const auto& package : arm.conditions.packages) {
    const fs::path project = project_of(package);
    if (!project.empty()) candidates.insert(candidates.end(), {project / "src", project});
  }
  Strings folders;
  const auto add = [&](const std::string& name) {
    if (!contains(folders, name)) folders.push_back(name);
  };
  for (const auto& folder : candidates) {
    if (layout.has(folder)) add(layout.name_of(folder));
  }
  if (std::ranges::any_of(files, [&](const fs::path& file) {
        return layout.place_of(file).starts_with(Layout::packages_folder);
      }))
    add(fs::path(Layout::packages_folder).lexically_relative(layout.directory()));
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
  work.env = variables_to_set(arm);
  if (!spec.work.env.contains("PYTHONPATH")) work.env.erase("PYTHONPATH");
  const fs::path folder = home_folder(spec);
  // A replay activates the environment.
  if (!work.command.empty() && contains(work.command[0], "/") &&
      os::is_within((folder / work.command[0]).lexically_normal(), arm.conditions.environment))
    work.command[0] = fs::path(work.command[0]).filename();
  for (auto* words : {&work.command, &work.arguments}) {
    for (auto& word : *words) {
      word = expand(word, placeholders_of(spec));
      std::error_code too_long;
      const fs::path path = fs::weakly_canonical(folder / word, too_long);
      const bool is_program = &word == work.command.data() && (contains(word, "/") || !spec.file.empty());
      if (layout.has(path) && !word.empty() &&
          (is_program || (&word != work.command.data() &&
                          layout.name_of(path) != fs::path(word).lexically_normal() && !os::is_folder(path))))
        word = (is_program ? "./" : "") + layout.name_of(path);
    }
  }
  edit_texts(work,
             [&](std::string& text) { text = layout.with_names(expand(text, {{"case_dir", folder}})); });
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
      !work.command.empty() || !repro.files.empty() || !repro.folders.empty() ? layout.directory() : "";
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
                      std::tie(plain.command, plain.arguments, plain.params, plain.env);
}

bool is_source_file(const Arm& arm, const fs::path& file) {
  return contains(arm.details.sources, file.string(), &Source::path);
}

/// The files other than its sources.
Collected collect(const Arm& arm, const Case& spec, const UsedFiles& used, const fs::path& copies,
                  const FileChoice& choice) {
  Collected all;
  for (const auto& file : used.read) {
    if (!is_source_file(arm, file.path)) collect_used(file, copies, all);
  }
  if (!spec.work.input.empty() && !all.files.contains(spec.work.input))
    all.left_out.try_emplace(spec.work.input, "no copy of it was kept");
  apply_choice(choice, all);
  std::erase_if(all.files, [&](const auto& entry) { return is_source_file(arm, entry.first); });
  return all;
}

}  // namespace

Repro make_repro(const Arm& arm, const std::optional<UsedFiles>& used, const fs::path& copies,
                 const FileChoice& choice, Mask& mask) {
  const Case spec = in_checkout(arm.spec);
  Collected all = collect(arm, spec, used.value_or(UsedFiles{}), copies, choice);
  for (const auto& file : all.chosen) {
    if (all.files.contains(file)) mask.learn_from_file(file, all.files[file]);
  }
  leave_out_binary_secrets(mask, all);

  std::set<fs::path> paths;
  for (const auto& source : arm.details.sources) paths.insert(source.path);
  for (const auto& [path, bytes] : all.files) paths.insert(path);
  const Strings written = used ? used->folders_written : Strings{};
  const Layout layout(paths, home_folder(spec), written, own_identity().home);

  Repro repro{.work = portable_work(arm, spec, layout), .doubts = doubts_about(arm, used)};
  for (auto [path, text] : arm.details.sources) {
    if (kind_of(spec.work).takes_imports())
      text = python_with_imports(text, arm.conditions.preload, spec.work.imports);
    repro.sources.push_back({layout.place_of(path), masked_file(path, text, layout, mask, repro.was_masked)});
    all.left_out.erase(path);
  }
  for (const auto& [path, bytes] : all.files)
    repro.files.push_back({layout.place_of(path), masked_file(path, bytes, layout, mask, repro.was_masked)});
  for (const auto& folder : written) {
    if (layout.has(folder) && layout.place_of(folder) != ".")
      repro.folders.push_back(layout.place_of(folder));
  }
  note_named_files(spec, all);
  for (const auto& [path, reason] : all.left_out) {
    if (!is_source_file(arm, path))
      repro.left_out.push_back(
          {mask.text(os::is_within(path, home_folder(spec)) ? path.lexically_relative(home_folder(spec))
                                                            : path),
           reason});
  }

  if (const Strings folders = module_folders(arm, spec, layout, paths); !folders.empty())
    repro.work.env["PYTHONPATH"] = join(folders, ":");
  point_work_at_files(repro, all, layout);
  mask_work(repro, mask);
  return repro;
}

}  // namespace crashrate
