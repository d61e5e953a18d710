#include "supervise/used_files.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <unordered_map>

#include "base/pattern.h"
#include "explain/role.h"
#include "model/operator_call.h"
#include "os/cache.h"
#include "os/files.h"
#include "os/variables.h"
#include "privacy/secrets.h"

namespace crashrate {
namespace {

/// A data set must not fill the supervisor's memory.
constexpr std::size_t most_paths = 100'000;
constexpr std::size_t most_files = 500;
constexpr std::int64_t largest_file = 1 << 20;
constexpr std::int64_t most_bytes = 10 << 20;

bool is_no_part_of_project(const fs::path& folder) {
  const std::string name = folder.filename();
  return name.starts_with('.') || name == "node_modules" || name == "site-packages" ||
         os::is_prefix(folder) || os::is_file(folder / "store.db");
}

/// The files and folders that belong to a workload.
class Project {
 public:
  Project(const Strings& roots, const fs::path& scratch) : roots_(roots), scratch_(scratch) {}

  /// By its name alone.
  bool has(const fs::path& path) {
    static const fs::path cache = os::cache_root();
    if (contains(roots_, path.string())) return true;
    const auto [known, is_new] = folders_.try_emplace(path.parent_path(), false);
    const fs::path& folder = known->first;
    if (is_new && folder.has_relative_path())
      known->second = contains(roots_, folder.string()) || (folder != scratch_ && folder != cache &&
                                                            has(folder) && !is_no_part_of_project(folder));
    return known->second;
  }

  /// Whether the file stays within the nearest of the project's folders once its links are followed.
  bool really_has(const fs::path& file) {
    fs::path root = file;
    while (!contains(roots_, root.string()) && root.has_relative_path()) root = root.parent_path();
    std::error_code missing;
    const fs::path real = fs::canonical(file, missing);
    return os::is_within(real, root) && has(real);
  }

  /// The name that it has in the project, which may be that of a link. Empty if it has none.
  fs::path name_of(const fs::path& given) {
    std::error_code error;
    // What comes before ".." may be a link.
    if (!contains(given, "..") && has(given.lexically_normal())) return given.lexically_normal();
    const auto [folder, is_new] = real_folders_.try_emplace(given.parent_path());
    if (is_new) folder->second = fs::canonical(folder->first, error);
    const fs::path real = folder->second / given.filename();
    return !folder->second.empty() && has(real) ? real : fs::path();
  }

 private:
  const Strings& roots_;
  const fs::path& scratch_;
  std::map<fs::path, bool> folders_;
  std::unordered_map<std::string, fs::path> real_folders_;
};

/// Once Python has compiled a module, it opens only that copy. Empty for any other file.
fs::path source_of_bytecode(const fs::path& file, const std::string& mirror) {
  const std::string name = file.filename();
  const fs::path folder = file.parent_path();
  const std::string source = name.substr(0, name.find('.')) + ".py";
  if (os::is_within(file, mirror)) return "/" / folder.lexically_relative(mirror) / source;
  return folder.filename() == "__pycache__" ? folder.parent_path() / source : fs::path();
}

UsedFile keep_copy(const fs::path& file, std::int64_t room, const fs::path& folder) {
  std::error_code missing;
  if (is_named_for_secrets(file) || is_named_for_secrets(fs::canonical(file, missing)))
    return {file, "", "its name suggests that it holds secrets"};
  if (file.filename().string().starts_with(real_values_start))
    return {file, "", "it holds real values of a tensor"};
  const std::int64_t size = os::size_of_file(file);
  if (size > room)
    return {file, "",
            size > largest_file ? "it has " + format_size(size) : "the files are over 10 MiB in all"};
  try {
    const std::string bytes = os::read_file(file);
    const std::string digest = sha256(bytes);
    fs::create_directories(folder);
    if (!os::is_file(folder / digest)) os::publish_file(folder / digest, bytes);
    return {file, digest};
  } catch (const std::system_error& failure) {
    return {file, "", failure.what()};
  }
}

/// The folders that must be there for its writes. It makes the others itself.
Strings folders_written(const FileUses& uses, Project& project) {
  std::set<fs::path> created;
  for (const auto& path : uses.created) created.insert(fs::path(path + "/").lexically_normal().parent_path());
  std::set<std::string> folders;
  for (const auto& file : uses.written) {
    if (!source_of_bytecode(file, uses.bytecode_mirror).empty()) continue;
    fs::path place = fs::path(file).lexically_normal();
    while (created.contains(place.parent_path()) && place.has_relative_path()) place = place.parent_path();
    if (const fs::path name = project.name_of(place); !name.empty()) folders.insert(name.parent_path());
  }
  return {folders.begin(), folders.end()};
}

/// Settings, keys and the user's own modules are small, and were not installed.
Strings other_texts(const Strings& paths, const UsedFiles& used, const Launch& launch) {
  constexpr std::int64_t largest_text = 64 << 10;
  static const Pattern installed(
      R"(^/(proc|sys|dev|lib|usr/(lib|share|include))/|/lib/python|/site-packages/)");
  const std::string mirror = os::lookup(launch.environment, "PYTHONPYCACHEPREFIX");
  const auto is_public = [](const fs::path& file) {
    for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
      if (os::is_prefix(folder)) return true;
    }
    return os::is_within(file, "/etc") &&
           (fs::status(file).permissions() & fs::perms::others_read) != fs::perms::none;
  };
  Strings texts;
  for (const std::string& path : paths) {
    const fs::path source = source_of_bytecode(path, mirror);
    const std::string file = source.empty() ? path : source.string();
    if (installed.found_in(file) || (texts.size() >= most_files && !is_named_for_secrets(file))) continue;
    if (os::is_file(file) && os::size_of_file(file) <= largest_text && !is_public(file) &&
        !contains(used.read, file, &UsedFile::path))
      texts.push_back(file);
  }
  return texts;
}

/// For a trial that was not watched: the likeliest to have been read.
Strings files_at_top_of(const Strings& folders) {
  Strings files;
  for (const auto& folder : folders) {
    for (const auto& file : os::glob(folder, "{*,.*}")) files.push_back(file);
  }
  return files;
}

void add_files_read(const Strings& paths, Project& project, const Launch& launch, UsedFiles& used) {
  const std::string mirror = os::lookup(launch.environment, "PYTHONPYCACHEPREFIX");
  std::set<fs::path> met{launch.input};
  std::int64_t room = most_bytes;
  for (const fs::path path : paths) {
    const fs::path source = source_of_bytecode(path, mirror);
    const fs::path file = project.name_of(source.empty() ? path : source);
    if (file.empty() || !met.insert(file).second || !os::is_file(file)) continue;
    if (used.read.size() == most_files) {
      used.is_partial = true;
      return;
    }
    if (!project.really_has(file)) {
      used.read.push_back({file, "", "a link leads to it, and it is outside the project's folders"});
      continue;
    }
    used.read.push_back(
        keep_copy(file, std::min(room, largest_file), launch.keeping.folder / used_files_folder));
    if (!used.read.back().digest.empty()) room -= os::size_of_file(file);
  }
}

Strings written_by(const FileUses& uses, Project& project, const TrialRecord& trial) {
  Strings written;
  const auto has_run = [&](const std::string& file) {
    return contains(trial.programs, file) ||
           std::ranges::any_of(trial.mapped, [&](const Strings& paths) { return contains(paths, file); });
  };
  for (const auto& path : uses.written) {
    std::error_code gone;
    if (const fs::path file = project.name_of(path); !file.empty())
      written.push_back(file);
    else if (const fs::path real = fs::canonical(path, gone); !gone && has_run(real))
      written.push_back(real);
  }
  for (const auto* paths : {&uses.created, &uses.altered}) {
    for (const auto& path : *paths) {
      const fs::path name = project.name_of(path);
      std::error_code gone;
      // To make a folder that is there already changes nothing.
      if (!name.empty() && (paths == &uses.altered || fs::is_symlink(name, gone))) written.push_back(name);
    }
  }
  return written;
}

Touched touched_by(const FileUses& uses, Project& project, const Launch& launch, const TrialRecord& trial,
                   std::unordered_set<std::string>& outside) {
  Touched touched{.is_partial = uses.is_partial};
  for (const auto& path : uses.read) {
    if (outside.contains(path)) continue;
    const fs::path source = source_of_bytecode(path, uses.bytecode_mirror);
    const fs::path opened = source.empty() ? fs::path(path) : source;
    const fs::path file = project.name_of(opened);
    if (file.empty() && outside.size() < most_paths) outside.insert(path);
    if (file.empty() || (launch.fence && file == launch.fence->shown_place)) continue;
    // A data set must not crowd out the modules.
    if (touched.read.size() >= most_files && file.extension() != ".py") {
      touched.is_partial = true;
    } else {
      const auto known = uses.identities.find(opened);
      touched.read.try_emplace(file, known == uses.identities.end() ? os::identity_of(file) : known->second);
    }
  }
  touched.written = written_by(uses, project, trial);
  return touched;
}

}  // namespace

FileUses::FileUses(const Launch& launch)
    : project(launch.project),
      bytecode_mirror(os::lookup(launch.environment, "PYTHONPYCACHEPREFIX")),
      notes_modules(!launch.footprint.empty()) {}

void FileUses::add(const FileCall& call) {
  const bool alters = call.action == FileAction::rename ||
                      (call.action == FileAction::remove && !call.removes_folder) ||
                      call.call.number == SYS_truncate;
  if (alters && !call.paths.empty() && altered.size() < most_paths) altered.insert(call.paths.front());
  const bool opens_file = call.action == FileAction::open && (call.open_flags & (O_DIRECTORY | O_PATH)) == 0;
  if (call.paths.empty() ||
      (!opens_file && call.action != FileAction::create && call.action != FileAction::rename))
    return;
  const std::string& path = call.paths.back();
  if (met.size() == most_paths) {
    is_partial = true;
    return;
  }
  // A file that was looked for in vain, and then made, is the trial's own.
  const bool is_replaced = (call.open_flags & O_ACCMODE) == O_WRONLY || (call.open_flags & O_TRUNC) != 0;
  const bool is_made = call.action == FileAction::rename || (call.open_flags & O_CREAT) != 0;
  const bool is_new = is_made && !os::is_file(path);
  if (is_new && met.contains(path)) std::erase(read, path);
  if (call.action == FileAction::create) {
    created.insert(path);
  } else if (is_made || call.opens_to_write()) {
    written.insert(path);
  }
  if (!met.insert(path).second || !opens_file || is_replaced || is_new) return;
  read.push_back(path);
  if (notes_modules && (path.ends_with(".pyc") || path.ends_with(".so"))) modules.push_back(path);
  if (std::ranges::none_of(project, [&](const std::string& top) { return path.starts_with(top); })) return;
  const fs::path source = source_of_bytecode(path, bytecode_mirror);
  identities.try_emplace(source.empty() ? path : source.string(),
                         os::identity_of(source.empty() ? fs::path(path) : source));
}

void UsedFileFinder::after_trial(const Launch& launch, const std::optional<FileUses>& uses,
                                 TrialRecord& trial) {
  Project project(launch.project, scratch_);
  if (uses) trial.touched = touched_by(*uses, project, launch, trial, outside_[trial.request.arm]);
  Ending& ending = trial.ending;
  // One whose lines are still to be checked may yet turn out to be wrong.
  const bool passed =
      ending.outcome == Outcome::passed && ending.checked_lines.empty() && !selects(launch.match, trial);
  if (passed || ending.outcome == Outcome::not_run || launch.keeping.folder.empty()) return;
  bool is_new = false;
  for (const Ending* crash : endings_in(ending))
    is_new |= seen_.emplace(trial.request.arm, crash->signature).second;
  if (!is_new) return;

  UsedFiles& used =
      ending.used.emplace(UsedFiles{.is_partial = uses && uses->is_partial, .was_watched = uses.has_value()});
  if (!launch.input.empty())
    used.read.push_back(keep_copy(launch.input, most_bytes, launch.keeping.folder / used_files_folder));
  if (!uses) {
    used.other_texts = other_texts(files_at_top_of(launch.project), used, launch);
    return;
  }
  add_files_read(concat({uses->read, trial.programs}), project, launch, used);
  used.other_texts = other_texts(uses->read, used, launch);
  used.folders_written = folders_written(*uses, project);
}

}  // namespace crashrate
