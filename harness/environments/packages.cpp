#include "environments/packages.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/pattern.h"
#include "environments/install.h"
#include "environments/requirements.h"
#include "os/files.h"

namespace crashrate {
namespace {

std::string address_in(const fs::path& record) {
  static const Pattern address(R"(^"url": *"([^"]+))");
  const std::string text = os::read_or_empty(record);
  return address.extract(std::string_view(text).substr(std::min(text.rfind("\"url\":"), text.size()), 2000));
}

std::string channel_in(const std::string& address) {
  static const Pattern channel("/([^/]+)/(linux-[a-z0-9_]+|noarch)/[^/]*$");
  const auto found = channel.search(address);
  if (!found) return "";
  return found->at(1) == "main" ? "defaults" : found->at(1);
}

/// The channel in full, where its last name is not enough to find it again.
std::string whole_channel_in(const std::string& address) {
  static const Pattern channel(
      "^(https?://(conda\\.anaconda\\.org|repo\\.anaconda\\.com)/)?(.+)/(linux-[a-z0-9_]+|noarch)/[^/]*$");
  const auto found = channel.search(without_password(address));
  if (!found || found->at(3).starts_with("pkgs/") || found->at(3) == channel_in(address)) return "";
  // A mirror is of no use to anyone else.
  const std::string& whole = found->at(3);
  return whole.starts_with("http") && contains(Strings{"conda-forge", "defaults"}, channel_in(address))
             ? ""
             : whole;
}

/// Installers leave this record for a package that came from no index (PEP 610).
nlohmann::json direct_url_of(const fs::path& metadata) {
  auto record = nlohmann::json::parse(os::read_or_empty(metadata / "direct_url.json"), nullptr, false);
  return record.is_object() && record["url"].is_string() ? record : nlohmann::json::object();
}

std::string direct_address_of(const fs::path& metadata) {
  try {
    const auto record = direct_url_of(metadata);
    std::string address = without_password(record.value("url", ""));
    if (record.contains("vcs_info"))
      address = fmt::format("{}+{}@{}", record["vcs_info"].value("vcs", ""), address,
                            record["vcs_info"].value("commit_id", ""));
    return address +
           (record.contains("subdirectory") ? "#subdirectory=" + record.value("subdirectory", "") : "");
  } catch (const nlohmann::json::exception&) {
    return "";
  }
}

bool is_by_conda(const fs::path& metadata, const fs::path& prefix) {
  const std::string installer(trim(os::read_or_empty(metadata / "INSTALLER")));
  // conda's older packages leave an egg-info with no installer.
  return installer == "conda" || (installer.empty() && os::is_folder(prefix / "conda-meta"));
}

}  // namespace

std::vector<Package> installed_packages(const Environment& environment, const PythonInfo& python) {
  static const Pattern conda_record(R"(^(.+)-([^-]+)-([^-]+)\.json$)");
  static const Pattern metadata(R"(^([^-]+)-([^-]+)(-py[0-9.]+)?\.(dist|egg)-info$)");
  std::map<std::string, Package> by_name;
  for (const auto& folder : python.folders) {
    for (const auto& entry : os::glob(folder, "*.{dist,egg}-info")) {
      const auto found = metadata.search(entry.filename().string());
      if (!found || is_by_conda(entry, environment.prefix)) continue;
      const std::string name = normal_name(found->at(1));
      by_name.try_emplace(
          name,
          Package{
              .name = name, .version = found->at(2), .manager = "pip", .source = direct_address_of(entry)});
    }
  }
  for (const auto& record : environment.prefix.empty() ? std::vector<fs::path>{}
                                                       : os::glob(environment.prefix, "conda-meta/*.json")) {
    if (const auto found = conda_record.search(record.filename().string())) {
      const std::string address = address_in(record);
      by_name.try_emplace(found->at(1), found->at(1), found->at(2), "conda", found->at(3),
                          channel_in(address), "", whole_channel_in(address));
    }
  }
  if (!python.version.empty()) {
    const bool is_free = python.version.ends_with('t');
    by_name.try_emplace("python", Package{.name = "python",
                                          .version = with_gil(python.version),
                                          .source = std::string(is_free ? free_threaded : "")});
  }

  std::vector<Package> packages;
  packages.reserve(by_name.size());
  for (auto& [name, package] : by_name) packages.push_back(std::move(package));
  return packages;
}

std::vector<Package> with_addresses(const Conditions& conditions) {
  std::vector<Package> packages = conditions.packages;
  for (auto& package : packages)
    package.address = address_in(fmt::format("{}/conda-meta/{}-{}-{}.json", conditions.environment,
                                             package.name, package.version, package.build));
  return packages;
}

void add_pin(const std::string& pin, Requirements& needs) {
  // Such builds are only on PyTorch's own index, which nothing in an environment records.
  static const Pattern torch_build(R"(^(torch|xformers)[a-z-]*==[^+]+\+(cu[0-9]+|cpu|rocm[0-9.]+|xpu)$)");
  const std::string build = torch_build.extract(pin);
  if (!build.empty() && !contains(join(needs.pip, " "), "/" + build))
    needs.pip.push_back("--extra-index-url https://download.pytorch.org/whl/" + build);
  needs.pip.push_back(pin);
}

Requirements requirements_for(const std::vector<Package>& packages, const Strings& indexes) {
  Requirements needs{.pip = indexes, .pip_is_complete = true};
  const auto add_once = [](Strings& list, const std::string& item) {
    if (!item.empty() && !contains(list, item)) list.push_back(item);
  };
  for (const auto& package : packages) {
    if (package.manager.empty()) {
      needs.python = python_release(packages);
    } else if (package.manager == "conda") {
      needs.conda.push_back(package.address.empty() ? pin_of(package) : package.address);
      add_once(needs.channels,
               package.source.empty() ? std::string(package.channel) : std::string(package.source));
    } else {
      add_pin(pin_of(package), needs);
    }
  }
  return needs;
}

fs::path project_of(const Package& package) {
  static const Pattern archive(R"(\.(whl|zip|tgz|tar\.[a-z0-9]+)$)");
  const fs::path path = package.manager == "pip" ? local_path_in(package.source) : "";
  return archive.found_in(path.string()) ? "" : path;
}

fs::path import_folder(const fs::path& project) {
  return os::glob(project, "src/{*,*/*}.py").empty() || os::is_file(project / "src/__init__.py")
             ? project
             : project / "src";
}

std::vector<fs::path> files_of_local_packages(const PythonInfo& python) {
  std::set<fs::path> files;
  for (const auto& folder : python.folders) {
    for (const auto& record : os::glob(folder, "*.dist-info/direct_url.json")) {
      const auto metadata = record.parent_path();
      const auto direct = direct_url_of(metadata);
      if (!direct.contains("dir_info") || contains(os::read_or_empty(metadata / "INSTALLER"), "conda"))
        continue;
      if (direct["dir_info"].contains("editable") && direct["dir_info"]["editable"] == true) {
        files.insert(local_path_in(direct["url"]));
        continue;
      }
      for (const auto& line : split(os::read_or_empty(metadata / "RECORD"), "\r\n")) {
        const std::string top =
            line.substr(0, line.find_first_of(line.starts_with("__pycache__") ? "," : "/,"));
        if (top != ".." && !top.empty() && folder / top != metadata) files.insert(folder / top);
      }
    }
  }
  return {files.begin(), files.end()};
}

std::string python_release(const std::vector<Package>& packages) {
  const auto python = std::ranges::find(packages, "python", &Package::name);
  if (python == packages.end()) return "";
  const bool is_free = python->source == free_threaded || python->build.ends_with("t");
  return python->version.substr(0, python->version.find('.', 2)) + (is_free ? "t" : "");
}

}  // namespace crashrate
