#include "environments/packages.h"

#include "base/pattern.h"
#include "os/files.h"

namespace crashrate {
namespace {

std::string address_in(const std::filesystem::path& record) {
  static const Pattern address(R"(^"url": *"([^"]+))");
  const std::string text = os::try_read_file(record).value_or("");
  return address.extract(std::string_view(text).substr(std::min(text.rfind("\"url\":"), text.size()), 2000));
}

std::string channel_in(const std::string& address) {
  static const Pattern channel("/([^/]+)/(linux-[a-z0-9_]+|noarch)/[^/]*$");
  const auto found = channel.search(address);
  if (!found) return "";
  return found->at(1) == "main" ? "defaults" : found->at(1);
}

}  // namespace

std::vector<Package> installed_packages(const Environment& environment, const PythonInfo& python) {
  static const Pattern conda_record(R"(^(.+)-([^-]+)-([^-]+)\.json$)");
  static const Pattern metadata(R"(^([^-]+)-([^-]+)(-py[0-9.]+)?\.(dist|egg)-info$)");
  std::map<std::string, Package> by_name;
  for (const auto& folder : python.folders) {
    for (const auto& entry : os::glob(folder, "*.{dist,egg}-info")) {
      const auto found = metadata.search(entry.filename().string());
      const std::string installer(trim(os::try_read_file(entry / "INSTALLER").value_or("")));
      // conda's older packages leave an egg-info with no installer.
      const bool by_conda =
          installer == "conda" || (installer.empty() && os::is_folder(environment.prefix / "conda-meta"));
      if (found && !by_conda)
        by_name.try_emplace(normal_name(found->at(1)), normal_name(found->at(1)), found->at(2), "pip");
    }
  }
  for (const auto& record : environment.prefix.empty() ? std::vector<std::filesystem::path>{}
                                                       : os::glob(environment.prefix, "conda-meta/*.json")) {
    if (const auto found = conda_record.search(record.filename().string())) {
      by_name.try_emplace(found->at(1), found->at(1), found->at(2), "conda", found->at(3),
                          channel_in(address_in(record)));
    }
  }
  if (!python.version.empty()) by_name.try_emplace("python", "python", python.version);

  std::vector<Package> packages;
  packages.reserve(by_name.size());
  for (auto& [name, package] : by_name) packages.push_back(std::move(package));
  return packages;
}

std::vector<Package> with_addresses(const Conditions& conditions) {
  std::vector<Package> packages = conditions.packages;
  for (auto& package : packages) {
    package.address = address_in(fmt::format("{}/conda-meta/{}-{}-{}.json", conditions.environment,
                                             package.name, package.version, package.build));
  }
  return packages;
}

Recipe recipe_for(const std::vector<Package>& packages) {
  Recipe recipe{.pip_is_complete = true};
  for (const auto& package : packages) {
    if (package.manager.empty()) {
      recipe.python = package.version.substr(0, package.version.rfind('.'));
    } else {
      (package.manager == "conda" ? recipe.conda : recipe.pip)
          .push_back(package.address.empty() ? pin_of(package) : package.address);
    }
    if (!package.channel.empty() && std::ranges::count(recipe.channels, package.channel) == 0)
      recipe.channels.push_back(package.channel);
  }
  return recipe;
}

}  // namespace crashrate
