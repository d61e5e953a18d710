#include "evidence/collect.h"

#include <fnmatch.h>

#include <ranges>

#include "base/error.h"
#include "base/pattern.h"
#include "environments/git.h"
#include "os/files.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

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
    const fs::path path =
        path_named(spec, with_case_folder(text.substr(text.find('=') + 1), spec)).lexically_normal();
    if (!os::is_file(path) || all.files.contains(path)) return;
    if (!os::is_within(path, home)) {
      all.left_out.try_emplace(path, "it is outside the project's folders");
    } else if (contains(path.parent_path().string().substr(home.string().size()), "/.")) {
      all.left_out.try_emplace(path, "it is in a hidden folder");
    }
  });
}

/// A build may read all that lies around, as by copying its folder. So it is a file's kind that lets it into
/// a report.
bool is_part_of_a_build(const fs::path& file) {
  static const Pattern kind(R"(\.(py|pyi|typed|sh|toml|cfg|mk|lock|map|def|lds|m4|ac|am|tpp|inl|ipp|pyf)$)");
  static const Pattern name(
      R"((?i)^((GNU)?Makefile|configure|meson\.options|(README|LICEN[CS]E|COPYING|CHANGE|VERSION|requirements).*)$)");
  return is_compiled_source(file.string()) || kind.found_in(file.string()) ||
         name.found_in(file.filename().string());
}

std::set<fs::path> tracked_in(const Arm& arm, const Build& build) {
  std::set<fs::path> tracked;
  for (const auto& name : revision_of(build.folder)
                              ? paths_from_git(build.folder, {"ls-files", "--recurse-submodules"})
                              : Strings{})
    tracked.insert(build.folder / name);
  for (const auto& name : arm.spec.software.checkout.value_or(Checkout{}).carried)
    tracked.erase(build.folder / name);
  return tracked;
}

/// In place of what the build has made, its own sources.
void collect_project(const Arm& arm, const Build& build, Collected& all) {
  const BuildRecord& built = arm.details.built;
  const std::set<fs::path> tracked = tracked_in(arm, build);

  all.builds = !built.inputs.empty();
  bool was_built_before = false;
  std::set<fs::path> used;
  for (const auto* files : {&all.files, &all.left_out})
    std::ranges::copy(*files | std::views::keys, std::inserter(used, used.end()));
  for (const auto& file : all.builds ? used : std::set<fs::path>{}) {
    if (tracked.contains(file) || contains(built.inputs, file.string(), &UsedFile::path)) continue;
    const bool was_made =
        std::ranges::any_of(built.made, [&](const fs::path& made) { return os::is_within(file, made); });
    if (!was_made && !(os::is_within(file, build.folder) && os::starts_with_bytes(file, "\177ELF"))) continue;
    all.products.insert(file);
    was_built_before |= !was_made;
  }
  std::vector inputs = built.inputs;
  if (was_built_before) inputs.insert(inputs.end(), built.unread_sources.begin(), built.unread_sources.end());
  for (const auto& file : inputs) {
    if (used.contains(file.path)) continue;
    const bool is_code =
        is_compiled_source(file.path) || contains(Strings{".py", ".sh"}, extension_of(file.path));
    if (!is_part_of_a_build(file.path) || (!tracked.empty() && !tracked.contains(file.path) && !is_code)) {
      all.left_out[file.path] = "only the build read it, and it is not known to be a source";
      continue;
    }
    collect_used(file, {}, all);
    all.only_for_build.insert(file.path);
  }
  for (const auto& [file, bytes] : all.files) {
    if (tracked.contains(file) || (tracked.empty() && all.only_for_build.contains(file)))
      all.of_project.insert(file);
  }
}

}  // namespace

Collected collect(const Arm& arm, const Case& spec, const UsedFiles& used, const fs::path& copies,
                  const FileChoice& choice, Mask& mask) {
  const auto is_source = [&](const auto& entry) {
    return contains(arm.details.sources, entry.first.string(), &Source::path);
  };
  Collected all;
  for (const auto& file : used.read) collect_used(file, copies, all);
  if (!spec.work.input.empty() && !all.files.contains(spec.work.input))
    all.left_out.try_emplace(spec.work.input, "no copy of it was kept");
  if (spec.software.build) collect_project(arm, *spec.software.build, all);
  std::erase_if(all.files, is_source);
  apply_choice(choice, all);
  std::erase_if(all.files, is_source);
  for (const auto& file : all.chosen) {
    all.products.erase(file);
    if (all.files.contains(file)) mask.learn_from_file(file, all.files[file]);
  }
  leave_out_binary_secrets(mask, all);
  note_named_files(spec, all);
  std::erase_if(all.left_out,
                [&](const auto& entry) { return is_source(entry) || all.products.contains(entry.first); });
  return all;
}

}  // namespace crashrate
