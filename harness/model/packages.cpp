#include "model/packages.h"

#include <boost/algorithm/string/case_conv.hpp>

namespace crashrate {

std::string normal_name(std::string_view name) {
  return boost::to_lower_copy(join(split(name, "-_."), "-"));
}

std::string pin_of(const Package& package) {
  if (package.manager == "conda")
    return fmt::format("{}{}{}={}={}", package.source, package.source.empty() ? "" : "::", package.name,
                       package.version, package.build);
  if (package.manager == "pip" && !package.source.empty())
    return fmt::format("{} @ {}", package.name, package.source);
  return fmt::format("{}=={}", package.name, package.version);
}

std::vector<Difference> differences(const Variables& before, const Variables& after) {
  std::map<std::string, Difference> all;
  for (const auto& [name, value] : before) all[name].before = value;
  for (const auto& [name, value] : after) all[name].after = value;
  std::vector<Difference> differing;
  for (const auto& [name, sides] : all) {
    if (sides.before != sides.after) differing.push_back({name, sides.before, sides.after});
  }
  return differing;
}

std::vector<Difference> differences(const std::vector<Package>& before, const std::vector<Package>& after) {
  const auto versions = [](const std::vector<Package>& packages) {
    Variables by_name;
    for (const auto& package : packages) {
      by_name[package.name] = package.version + (package.build.empty() ? "" : " " + package.build);
      if (!package.source.empty()) by_name[package.name] += " (" + package.source + ")";
    }
    return by_name;
  };
  return differences(versions(before), versions(after));
}

}  // namespace crashrate
