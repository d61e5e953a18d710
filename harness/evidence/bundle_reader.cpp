#include "base/pattern.h"
#include "environments/unzip.h"
#include "evidence/bundle.h"
#include "os/files.h"
#include "os/scratch.h"
#include "store/upgrade.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

/// Deep nesting would overflow the stack of whatever copies the value.
nlohmann::json parse_flat(std::string_view text, const char* name) {
  constexpr std::size_t largest = 8 << 20;
  if (text.size() > largest) throw InputError("its {} is over 8 MiB", name);
  return nlohmann::json::parse(text, [&](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    if (depth > 16) throw InputError("its {} is nested too deeply", name);
    return true;
  });
}

/// These become lines of a requirements file and arguments of conda, so none may be an option or an address.
void require_plain(const std::vector<Package>& packages) {
  static const Pattern plain("^([A-Za-z0-9_][A-Za-z0-9_.+!-]*)?");
  for (const auto& package : packages) {
    for (const auto& text : {package.name, package.version, package.build, package.channel}) {
      if (plain.search(text).value_or(Strings{""}).front() != text || package.name.empty() ||
          text.size() > 200) {
        throw InputError("it lists \"{}\", which is no name or version of a package", one_line(text, 80));
      }
    }
  }
}

/// Each becomes part of one such line, which `replay` shows before it asks.
void require_plain_addresses(const Reported& reported) {
  static const Pattern address("^(--(extra-index-url|index-url|find-links) )?[A-Za-z0-9][!-~]*");
  Strings texts = reported.indexes;
  for (const auto& package : reported.conditions.packages) texts.push_back(package.source);
  for (const auto& text : texts) {
    if (address.search(text).value_or(Strings{""}).front() != text)
      throw InputError("it lists \"{}\", which is no address of a package", one_line(text, 80));
  }
  if (!std::ranges::all_of(reported.indexes, [](const std::string& line) { return line.starts_with("--"); }))
    throw InputError("its list of indexes is damaged");
}

void require_inside(const Strings& paths) {
  for (const fs::path path : paths) {
    if (path.is_absolute() || contains(path, "..") || is_binary(path.string()))
      throw InputError("\"{}\" is not a path inside its folder", one_line(path.string(), 80));
  }
}

OpenedBundle checked_files(const fs::path& folder, const nlohmann::json& checksums) {
  OpenedBundle opened;
  std::size_t files = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().lexically_relative(folder);
    if (!entry.is_regular_file() || name == bundle::manifest) continue;
    std::string content = os::read_file(entry);
    if (checksums.value(name, "") != sha256(content))
      throw InputError("it is damaged: {} does not match the manifest", one_line(name, 80));
    if (name.starts_with(bundle::sources) || name.starts_with(bundle::binaries))
      (name.starts_with(bundle::sources) ? opened.sources : opened.binaries)
          .push_back({name.substr(name.find('/') + 1), std::move(content)});
    ++files;
  }
  if (files != checksums.size()) throw InputError("it is damaged: a file that its manifest lists is missing");
  std::ranges::sort(opened.sources, {}, &Source::path);
  return opened;
}

void write_files(const std::vector<Source>& files, const fs::path& folder) {
  for (const auto& [path, content] : files) {
    fs::create_directories((folder / path).parent_path());
    os::write_file(folder / path, content);
    if (is_program(content)) permissions(folder / path, fs::perms::owner_exec, fs::perm_options::add);
  }
}

OpenedBundle read_folder(const fs::path& folder) {
  if (!os::is_file(folder / bundle::manifest))
    throw InputError("it has no {}, so it is not a crashrate bundle", bundle::manifest);
  const nlohmann::json manifest = parse_flat(os::read_file(folder / bundle::manifest), bundle::manifest);
  const auto format = manifest.at("format").get<std::int64_t>();
  if (format < 1 || format > bundle::format)
    throw InputError("it has format {}, and this crashrate reads formats 1 to {}; upgrade crashrate", format,
                     bundle::format);
  OpenedBundle opened = checked_files(folder, manifest.at("sha256"));
  opened.replay = read_replay(os::read_or_empty(folder / bundle::case_file));
  Case& spec = opened.replay.spec;
  const Reported& reported = opened.replay.reported;
  for (const auto& id : reported.bugs) spec.counting.match.push_back({MatchKind::bug, id});
  for (const auto& id : reported.other_signatures) spec.counting.allow.push_back({MatchKind::signature, id});
  if (format == 1)
    add_matches_of_old_bundle(parse_flat(os::read_or_empty(folder / "result.json"), "result.json").dump(),
                              reported.signatures, reported.other_signatures, spec.counting);
  if (spec.work.command.empty() && !contains(opened.sources, spec.work.source.string(), &Source::path))
    throw InputError("its source, \"{}\", is not among its files", one_line(spec.work.source.string(), 80));
  return opened;
}

}  // namespace

BundledCase read_replay(std::string_view text) {
  BundledCase read;
  try {
    read = parse_flat(text, bundle::case_file).get<BundledCase>();
  } catch (const nlohmann::json::exception& error) {
    throw InputError("its {} is damaged: {}", bundle::case_file, one_line(error.what(), 200));
  }
  const Case& theirs = read.spec;
  const Reported& reported = read.reported;
  require_plain(reported.conditions.packages);
  require_plain_addresses(reported);
  require_inside(concat({read.folders,
                         read.project.code,
                         {theirs.work.directory, theirs.work.input, read.project.top, read.project.part}}));
  const auto is_id = [](const std::string& id) { return id.size() == 12 && to_integer(id, 16); };
  if (reported.faults < 0 || reported.faults > reported.trials || reported.trials > most_trials ||
      reported.unpinned_faults < 0 || reported.unpinned_faults > reported.unpinned_trials ||
      reported.unpinned_trials > most_trials || theirs.options.jobs < 0 || theirs.options.jobs > most_jobs ||
      theirs.options.timeout <= Seconds(0) || theirs.options.timeout > Seconds(365 * 86400) ||
      !std::ranges::all_of(concat({reported.signatures, reported.bugs}), is_id)) {
    throw InputError("its {} has a count, a time or a signature that cannot be", bundle::case_file);
  }
  Case spec{.name = one_line(theirs.name, 200), .variant = one_line(theirs.variant, 200)};
  spec.work = theirs.work;
  spec.work.imports.clear();
  spec.work.place.clear();
  spec.work.draft = {};
  if (!spec.work.command.empty()) spec.work.source.clear();
  if (theirs.software.build) spec.software.build = {theirs.software.build->command};
  spec.options = theirs.options;
  spec.options.jobs = std::max(1, theirs.options.jobs);
  spec.options.trace = reported.conditions.options.trace;
  spec.schedule.seed = std::clamp<std::int64_t>(theirs.schedule.seed.value_or(0), 0, largest_seed);
  spec.counting.reached = theirs.counting.reached;
  std::ranges::copy_if(theirs.counting.match, std::back_inserter(spec.counting.match),
                       [](const Match& match) { return match.kind == MatchKind::text; });
  return {spec, reported, read.folders, read.project};
}

void unpack_sources(const OpenedBundle& bundle, const fs::path& place, Case& spec) {
  const fs::path folder = place / "sources";
  Workload& work = spec.work;
  if (work.input.is_relative() && !work.input.empty() &&
      !contains(bundle.sources, work.input.string(), &Source::path))
    throw InputError("its standard input, {}, was left out of it; give a file with --stdin",
                     one_line(work.input.string(), 80));
  for (const auto& name : concat({bundle.replay.folders, {work.directory}}))
    fs::create_directories(folder / name);
  write_files(bundle.sources, folder);
  if (auto& build = spec.software.build) {
    fs::create_directories(folder / bundle.replay.project.top);
    build = {build->command, fs::canonical(folder / bundle.replay.project.top), place / "build",
             fs::canonical(folder)};
    write_files(bundle.binaries, build->notes / binaries_folder);
  } else {
    write_files(bundle.binaries, folder);
  }
  // A source that needs no other file gets a fresh folder for each trial.
  if (!work.command.empty() || !work.directory.empty())
    work.directory = fs::canonical(folder / work.directory);
  if (!work.input.empty()) work.input = folder / work.input;
  if (!work.source.empty()) set_source(spec, folder / work.source);
  for (auto& library : work.preload) {
    if (os::is_file(work.directory / library) || (spec.software.build && contains(library, "/")))
      library = work.directory / library;
  }
}

OpenedBundle open_bundle(const fs::path& zip) {
  if (!os::is_file(zip)) throw InputError("there is no file {}", zip.string());
  const os::ScratchFolder folder;
  unzip(zip, folder.path(), {.bytes = 128 << 20, .entries = bundle::most_files});
  try {
    return read_folder(folder.path());
  } catch (const nlohmann::json::exception& error) {
    throw InputError("cannot use {}: its manifest is damaged: {}", zip.string(), one_line(error.what(), 200));
  } catch (const InputError& error) {
    throw InputError("cannot use {}: {}", zip.string(), error.what());
  }
}

}  // namespace crashrate
