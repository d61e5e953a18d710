#include "prepare/build.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/pattern.h"
#include "environments/git.h"
#include "environments/install.h"
#include "environments/packages.h"
#include "execute/local_slots.h"
#include "fence/fence.h"
#include "model/serial.h"
#include "os/cache.h"
#include "os/command.h"
#include "os/signals.h"
#include "os/variables.h"
#include "privacy/secrets.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

constexpr std::size_t most_sources = 500;

fs::path notes_of(const Build& build) {
  return build.notes.empty() ? os::cache_root() / "builds" / fingerprint({build.folder, build.command})
                             : build.notes;
}

/// It is written last.
fs::path record_file(const Build& build) {
  return notes_of(build) / "record";
}

fs::path own_environment(const Build& build) {
  return notes_of(build) / "installed";
}

/// A venv that sees every package of the environment, and takes what the build installs. Any build may
/// install, as through a script.
void enter_own_environment(const Build& build, const Environment& environment, const PythonInfo& python,
                           Variables& variables) {
  const fs::path venv = own_environment(build);
  Strings sites;
  std::ranges::copy_if(python.folders, std::back_inserter(sites),
                       [](const fs::path& one) { return one.string().ends_with("-packages"); });
  const bool has_pip =
      std::ranges::any_of(sites, [](const fs::path& site) { return os::is_folder(site / "pip"); });
  const auto made = os::run_command(
      {concat({{python_of(environment), "-m", "venv", venv},
               has_pip || !contains(build.command, "pip") ? Strings{"--without-pip"} : Strings{}}),
       installer_variables(), Seconds(600)});
  if (!made.succeeded())
    throw Unavailable("there is no place for what its build may install: {}", last_words(made));
  // A list of JSON is also one of Python.
  os::write_file(os::glob(venv, "lib/python*/site-packages").at(0) / "environment.pth",
                 fmt::format("import site; list(map(site.addsitedir, {}))\n",
                             nlohmann::json(sites).dump(-1, ' ', true)));
  for (const char* name : {"bin/pip", "bin/pip3"}) {
    os::write_file(venv / name, "#!/bin/sh\nexec \"${0%/*}/python3\" -m pip \"$@\"\n");
    fs::permissions(venv / name, fs::perms::owner_all);
  }
  os::prepend(variables, "PATH", venv / "bin");
  variables["VIRTUAL_ENV"] = venv;
  // It refuses to choose between the two.
  if (contains(build.command, "maturin")) variables.erase("CONDA_PREFIX");
}

TrialRecord run_to_its_end(const Launch& launch) {
  LocalSlots slot(1);
  slot.start({.number = 1}, std::make_shared<const Launch>(launch));
  std::vector<TrialRecord> finished;
  for (; finished.empty(); os::throw_if_interrupted()) finished = slot.wait(Seconds(0.1));
  return finished.front();
}

/// Empty if they would not fit a bundle.
std::vector<UsedFile> with_digests(const Strings& paths) {
  constexpr std::int64_t largest_source = 4 << 20;
  std::int64_t room = 40 << 20;
  std::vector<UsedFile> files;
  for (const auto& path : paths) {
    if (!os::is_file(path)) continue;
    const std::int64_t size = os::size_of_file(path);
    room -= size;
    if (size > largest_source || room < 0 || files.size() == 3 * most_sources) return {};
    if (is_named_for_secrets(path))
      files.push_back({path, "", "its name suggests that it holds secrets"});
    else if (fs::is_symlink(path) && !contains(paths, fs::canonical(path).string()))
      files.push_back({path, "", "it is a link"});
    else
      files.push_back({path, sha256(os::read_or_empty(path))});
  }
  return files;
}

Strings tracked_sources(const fs::path& folder) {
  Strings sources;
  for (const auto& name :
       revision_of(folder) ? paths_from_git(folder, {"ls-files", "--recurse-submodules"}) : Strings{}) {
    if (is_compiled_source(name)) sources.push_back(folder / name);
  }
  return sources.size() > most_sources ? Strings{} : sources;
}

BuildRecord record_from(const TrialRecord& done, const Build& build) {
  if (!done.touched || done.touched->is_partial) return {};
  const std::set<std::string> written(done.touched->written.begin(), done.touched->written.end());
  Strings inputs;
  for (const auto& [path, identity] : done.touched->read) {
    // What it has moved or copied since is no longer what it read.
    if (!written.contains(path) && identity == os::identity_of(path)) inputs.push_back(path);
  }
  Strings unread = tracked_sources(build.folder);
  std::erase_if(unread, [&](const std::string& path) { return done.touched->read.contains(path); });
  BuildRecord record{with_digests(inputs), with_digests(unread)};
  std::ranges::copy_if(written, std::back_inserter(record.made), [&](const std::string& path) {
    return record.made.size() < 4 * most_sources && (os::is_file(path) || os::is_folder(path));
  });
  record.made.push_back(own_environment(build));
  return record;
}

/// A build that only finishes an earlier one still rests on what that one read and made. Throws Unavailable
/// if it has compiled nothing, though one of those sources is newer than all that was made, as setuptools
/// does after a change to a header.
void add_earlier_build(const BuildRecord& earlier, BuildRecord& record) {
  const bool has_compiled =
      std::ranges::any_of(record.made, [](const std::string& path) { return path.ends_with(".o"); }) ||
      std::ranges::any_of(record.inputs, [](const UsedFile& file) {
        return contains(Strings{".c", ".cc", ".cpp", ".cu", ".cxx", ".rs"}, extension_of(file.path));
      });
  std::optional<Seconds> last_made;
  for (const auto& path : earlier.made) {
    if (contains(record.made, path) || !os::is_file(path)) continue;
    record.made.push_back(path);
    if (os::starts_with_bytes(path, "\177ELF"))
      last_made = std::max(last_made.value_or(Seconds{}), os::modified(path));
  }
  if (!last_made) return;
  for (const auto& file : earlier.inputs) {
    if (contains(record.inputs, file.path, &UsedFile::path) || !os::is_file(file.path)) continue;
    const auto now = with_digests({file.path});
    if (now.empty()) continue;
    if (!has_compiled && is_compiled_source(file.path) && now[0].digest != file.digest &&
        os::modified(file.path) > *last_made)
      throw Unavailable(
          "its build compiled nothing, though {} has changed since it last did, so old code would be tested; "
          "remove what it has built",
          file.path);
    record.inputs.push_back(now[0]);
  }
}

/// The last line that tells of an error. An installer ends with words about itself.
std::string reason_in(const std::string& output) {
  static const Pattern error("(?i)error|not found|no such|no module");
  static const Pattern about_itself(
      "(?i)subprocess|see above|^ *(note|hint)|metadata-generation|while generating|could not build|failed "
      "(building|to build)");
  Strings lines = concat({{"it failed"}, split(output, "\r\n")});
  const auto telling = std::ranges::find_if(lines.rbegin(), lines.rend(), [&](const std::string& line) {
    return error.found_in(line) && !about_itself.found_in(line);
  });
  return one_line(trim(telling == lines.rend() ? lines.back() : *telling), 200);
}

Launch launch_of_build(const Case& spec, Variables variables) {
  const Build& build = spec.software.build.value();
  variables["PWD"] = build.folder;
  Launch launch{.command = {"sh", "-c", escaped_for_trial(with_case_folder(build.command, spec))},
                .environment = without_git_variables(std::move(variables)),
                .directory = build.folder,
                .options = {.trace = false, .timeout = Seconds(24 * 3600)},
                .project = {build.folder},
                // A process that is watched cannot gain rights.
                .watches_files = !contains(build.command, "sudo")};
  launch.secrets = secret_values(launch.environment);
  // Builds fetch packages, as installs do.
  if (!build.unpacked.empty() && spec.fence.is_up)
    launch.fence = {choose_fence(spec.fence.kind),
                    concat({spec.fence.writable, {build.unpacked, own_environment(build)}}), true,
                    launch.project};
  return launch;
}

}  // namespace

fs::path build_log(const Build& build) {
  return notes_of(build).string() + ".log";
}

bool is_up_to_date(const Build& build) {
  return build.command.empty() ||
         ((build.is_done || !build.notes.empty()) && os::is_file(record_file(build)));
}

void run_build(const Case& spec, const Environment& environment, const PythonInfo& python) {
  const Build& build = spec.software.build.value();
  // The last that succeeded is kept until another does.
  const fs::path earlier = record_file(build).string() + ".earlier";
  if (os::is_file(record_file(build))) fs::rename(record_file(build), earlier);
  fs::remove(build_log(build));
  os::remove_tree(own_environment(build));
  fs::create_directories(own_environment(build));
  Variables variables = environment.variables;
  if (!python.version.empty()) enter_own_environment(build, environment, python, variables);
  const TrialRecord done = run_to_its_end(launch_of_build(spec, variables));
  if (done.ending.exit_code == 0) {
    BuildRecord record = record_from(done, build);
    if (os::is_file(earlier) && !record.made.empty())
      add_earlier_build(from_wire<BuildRecord>(os::read_file(earlier)), record);
    os::publish_file(record_file(build), to_wire(record));
    return;
  }
  const std::string output = joined(done.output);
  os::write_file(build_log(build), fmt::format("$ {}\n{}", build.command, output));
  const fs::path binaries = notes_of(build) / binaries_folder;
  if (!os::is_folder(binaries)) {
    throw Unavailable("it does not build ({}):\n    {}",
                      done.ending.exit_code ? fmt::format("exit code {}", *done.ending.exit_code)
                                            : std::string(name_of(done.ending.outcome)),
                      last_words({output}));
  }
  // The build may have left links, which the copy would follow.
  for (const auto& entry : fs::recursive_directory_iterator(binaries)) {
    const fs::path place = build.unpacked / entry.path().lexically_relative(binaries);
    if (fs::is_symlink(place) || entry.is_regular_file()) os::remove_tree(place);
  }
  os::remove_tree(own_environment(build));
  fs::copy(binaries, build.unpacked, fs::copy_options::recursive);
  os::publish_file(record_file(build), to_wire(BuildRecord{.failure = reason_in(output)}));
}

BuildRecord record_of(const Build& build) {
  const auto stored = os::try_read_file(record_file(build));
  return stored ? from_wire<BuildRecord>(*stored) : BuildRecord{};
}

void prefer_what_was_built(const std::vector<Package>& installed, const Variables& variables, Case& spec) {
  const Build& build = spec.software.build.value();
  const fs::path& top = spec.software.checkout ? spec.software.checkout->repository : build.folder;
  Strings folders;
  for (const auto& site : os::glob(own_environment(build), "lib/python*/site-packages")) {
    if (os::glob(site, "*").size() < 2) continue;
    folders.push_back(site);
    // Python reads such files only in its own site-packages.
    for (const auto& list : os::glob(site, "*.pth"))
      std::ranges::copy_if(
          split(os::read_file(list), "\n"), std::back_inserter(folders),
          [&](const std::string& line) { return line.starts_with('/') && os::is_folder(line); });
    for (const auto& egg : os::glob(site, "*.egg")) folders.push_back(egg);
    for (const auto& file : files_of_local_packages({.folders = {site}})) {
      if (!os::is_within(file, site)) folders.push_back(import_folder(file));
    }
    spec.work.env["PATH"] = os::lookup(variables, "PATH") + ":" + (own_environment(build) / "bin").string();
  }
  const std::string given = os::lookup(variables, "PYTHONPATH");
  const std::size_t of_the_build = folders.size();
  for (const auto& package : installed) {
    const fs::path project = project_of(package);
    if (os::is_within(project, top))
      folders.push_back(import_folder((build.folder / project.lexically_relative(top)).lexically_normal()));
  }
  if (folders.empty()) return;
  if (!given.empty()) folders.insert(folders.begin() + static_cast<std::ptrdiff_t>(of_the_build), given);
  spec.work.env["PYTHONPATH"] = join(folders, ":");
}

void require_separate_builds(const std::vector<Case>& cases) {
  static const Pattern by_path(R"(/(pip[0-9.]*|python[0-9.]* +-m +pip)( +-[^ ]+)* +install)");
  static const Pattern own_place("--(target|prefix|root)[ =]| -t |-m venv|uv venv|virtualenv");
  static const Pattern of_compilers("^(CC|CXX|(C|CXX|CPP|LD|RUST|NVCC)FLAGS|DEBUG)$");
  const auto recipe_of = [](const Case& spec) {
    const std::string& command = spec.software.build->command;
    Strings parts{command, spec.software.environment,
                  spec.software.needs ? to_text(*spec.software.needs) : ""};
    for (const auto& [name, value] : spec.work.env) {
      if (of_compilers.found_in(name) || contains(command, name)) parts.insert(parts.end(), {name, value});
    }
    return parts;
  };
  std::map<std::pair<fs::path, std::string>, const Case*> firsts;
  for (const auto& spec : cases) {
    const auto& [checkout, build] = std::tie(spec.software.checkout, spec.software.build);
    if (checkout && by_path.found_in(checkout->build) && !own_place.found_in(checkout->build))
      throw InputError(
          "the build would install every commit over the last; write `pip install` with no path, and each "
          "gets a place of its own");
    if (checkout || !build) continue;
    for (const auto& key : {spec.name, build->command}) {
      const Case& first = *firsts.try_emplace({build->folder, key}, &spec).first->second;
      if (recipe_of(first) != recipe_of(spec))
        throw InputError(
            "{} and {} would be built differently in the same folder, one over the other; run them apart, or "
            "pass --build '' to use what is built",
            label(first), label(spec));
    }
  }
}

}  // namespace crashrate
