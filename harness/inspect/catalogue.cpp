#include "inspect/catalogue.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>
#include <nlohmann/json.hpp>

#include "base/pattern.h"
#include "model/packages.h"
#include "os/command.h"
#include "os/files.h"

namespace crashrate {
namespace {

/// For a cuDNN that is in no package, the release is in the graph library's name, or else in its header.
std::string loose_cudnn_version(const fs::path& file) {
  if (file.filename().string().starts_with("libcudnn_graph")) {
    const std::string bytes = os::read_or_empty(file);
    const auto marker = std::min(bytes.find("cudnn_version_"), bytes.size());
    if (const auto found =
            Pattern("_([0-9]+)_([0-9]+)_([0-9]+)").search(std::string_view(bytes).substr(marker, 32))) {
      return fmt::format("{}", fmt::join(found->begin() + 1, found->end(), "."));
    }
  }
  const std::string header = os::read_or_empty(file.parent_path() / "../include/cudnn_version.h");
  const auto found =
      Pattern("CUDNN_MAJOR ([0-9]+)\\s+#define CUDNN_MINOR ([0-9]+)\\s+#define CUDNN_PATCHLEVEL ([0-9]+)")
          .search(header);
  return found ? fmt::format("{}", fmt::join(found->begin() + 1, found->end(), ".")) : "";
}

/// Whether the package is the library's own release, and not a framework that bundles a copy.
bool is_release_of(const std::string& package, const LibraryName& library) {
  std::string project = library.stem.substr(library.stem.starts_with("lib") ? 3 : 0);
  project = project.substr(0, project.find_first_of("_-."));
  if (project == "cudart") project = "cuda";
  if (project == "cublasLt") project = "cublas";
  return !library.vendored && project.size() > 2 && boost::icontains(package, project);
}

}  // namespace

Catalogue::Owners Catalogue::wheel_owners(const fs::path& site_packages) {
  static const Pattern folder_name(R"(^([^-]+)-(.*)\.dist-info$)");
  Owners owners;
  for (const auto& record : os::glob(site_packages, "*.dist-info/RECORD")) {
    auto name = folder_name.search(record.parent_path().filename().string());
    if (!name) continue;
    std::ranges::replace(name->at(1), '_', '-');
    const bool by_conda = trim(os::read_or_empty(record.parent_path() / "INSTALLER")) == "conda";
    const std::string lines = by_conda ? "" : os::read_or_empty(record);
    // Few of the lines are of libraries.
    for (auto at = lines.find(".so"); at != std::string::npos; at = lines.find(".so", at + 1)) {
      const std::size_t start = lines.rfind('\n', at) + 1;
      const std::string file = lines.substr(start, lines.find(',', start) - start);
      if (is_shared_library(file))
        owners[(site_packages / file).lexically_normal()] = {name->at(1), name->at(2), "pip"};
    }
  }
  return owners;
}

Catalogue::Owners Catalogue::conda_owners(const fs::path& prefix) {
  using Json = nlohmann::json;
  const auto without_hashes = [](int depth, Json::parse_event_t event, const Json& key) {
    return depth != 1 || event != Json::parse_event_t::key || key != "paths_data";
  };
  Owners owners;
  for (const auto& record : os::glob(prefix, "conda-meta/*.json")) {
    const Json package = Json::parse(os::read_or_empty(record), without_hashes, false);
    if (!package.is_object()) continue;
    for (const std::string file : package.value("files", Json::array())) {
      if (is_shared_library(file))
        owners[prefix / file] = {package.value("name", ""), package.value("version", ""), "conda"};
    }
  }
  return owners;
}

/// One pass over dpkg's lists, with a grep that is far quicker than `dpkg -S`.
Catalogue::Owners Catalogue::system_owners(const Strings& paths) {
  const auto lists = os::glob("/var/lib/dpkg/info", "*.list");
  if (lists.empty() || paths.empty()) return {};
  // Since /lib became a link into /usr, a package may list a file under either.
  std::map<std::string, std::string> spellings;
  for (const auto& path : paths)
    spellings[path] = spellings[path.starts_with("/usr/lib") ? path.substr(4) : path] = path;
  os::Command search{{"grep", "-FxHZ"}};
  for (const auto& [spelling, path] : spellings) search.words.insert(search.words.end(), {"-e", spelling});
  search.words.insert(search.words.end(), lists.begin(), lists.end());

  Owners owners;
  os::Command query{{"dpkg-query", "-W", "-f", "${Package} ${Version}\n"}};
  for (const auto& line : split(os::run_command(search).out, "\n")) {
    const auto gap = line.find('\0');
    const std::string package = fs::path(line.substr(0, gap)).stem();
    owners[spellings[line.substr(gap + 1)]] = {package.substr(0, package.find(':')), "", "dpkg"};
    query.words.push_back(package);
  }
  for (const auto& line : split(owners.empty() ? "" : os::run_command(query).out, "\n")) {
    for (auto& [path, package] : owners) {
      if (line.starts_with(package.name + " ")) package.version = line.substr(package.name.size() + 1);
    }
  }
  return owners;
}

std::optional<Catalogue::Package> Catalogue::owner_in_environment(const fs::path& file) {
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    const auto [entry, is_new] = folders_.try_emplace(folder);
    if (is_new)
      entry->second = os::is_folder(folder / "conda-meta") ? conda_owners(folder) : wheel_owners(folder);
    if (const auto owner = entry->second.find(file); owner != entry->second.end()) return owner->second;
  }
  return std::nullopt;
}

Strings Catalogue::libraries_of(const std::string& package, const std::vector<fs::path>& folders) {
  Strings files;
  for (const auto& folder : folders) {
    for (const auto& [path, owner] :
         os::is_folder(folder / "conda-meta") ? conda_owners(folder) : wheel_owners(folder)) {
      if (normal_name(owner.name) == normal_name(package) && os::is_file(path))
        files.push_back(fs::canonical(path));
    }
  }
  return files;
}

Library Catalogue::describe(const std::string& path, const std::optional<Package>& owner) {
  static const Pattern release("^([0-9]+:)?([0-9]+(\\.[0-9]+)*)");
  const LibraryName name = parse_library_name(path);
  Library library{path, name.version};
  if (owner) library.package = {owner->name, owner->version, owner->manager};
  if (std::ranges::count(name.version, '.') >= 2) return library;
  if (const auto found =
          owner && is_release_of(owner->name, name) ? release.search(owner->version) : std::nullopt) {
    library.version = found->at(2);
  } else if (const auto loose = name.stem.starts_with("libcudnn") ? loose_cudnn_version(path) : "";
             !loose.empty()) {
    library.version = loose;
  }
  return library;
}

std::vector<Library> Catalogue::identify(const Strings& paths) {
  Strings unowned;
  for (const auto& path : paths) {
    if (known_.contains(path)) continue;
    const auto owner = owner_in_environment(path);
    known_[path] = describe(path, owner);
    if (!owner && (path.starts_with("/usr/") || path.starts_with("/lib") || path.starts_with("/opt/")))
      unowned.push_back(path);
  }
  for (const auto& [path, owner] : system_owners(unowned)) known_[path] = describe(path, owner);

  std::vector<Library> libraries;
  for (const auto& path : paths) libraries.push_back(known_.at(path));
  return libraries;
}

}  // namespace crashrate
