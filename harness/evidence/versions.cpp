#include <algorithm>

#include "base/pattern.h"
#include "environments/packages.h"
#include "evidence/issue.h"
#include "os/files.h"

namespace crashrate {

std::string install_line(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  auto packages = evidence.needed;
  std::erase_if(packages, [](const Package& package) { return !project_of(package).empty(); });
  if (packages.empty()) return "";
  const Requirements needs = requirements_for(packages, arm.details.indexes);
  Strings pip{"python3", "-m", "pip", "install"};
  for (const auto& line : needs.pip)
    pip = concat({pip, line.starts_with("--") ? split(line, " ") : Strings{line}});
  const std::string python = python_release(arm.conditions.packages);
  if (needs.conda.empty()) return shell_join(pip) + (python.empty() ? "" : "  # under Python " + python);

  Strings conda{"conda", "create", "-y", "-n", "repro"};
  for (const auto& channel : needs.channels) conda.insert(conda.end(), {"-c", channel});
  if (!python.empty()) conda.push_back("python=" + python.substr(0, python.find('t')));
  if (python.ends_with('t')) conda.emplace_back("python-freethreading");
  if (!needs.pip.empty()) conda.emplace_back("pip");
  return shell_join(concat({conda, needs.conda})) + " && conda activate repro" +
         (needs.pip.empty() ? "" : " && " + shell_join(pip));
}

doc::Table versions_that_matter(const Evidence& evidence) {
  const Conditions& conditions = evidence.arm().conditions;
  doc::Table table{{"what", "version"}};
  const auto add = [&](const std::string& name, const std::string& version) {
    if (!version.empty()) table.rows.push_back({{name}, {version}});
  };
  for (const auto& package : evidence.needed)
    add(package.name, package.version + (package.manager == "conda" ? " from conda" : ""));
  if (const auto python = std::ranges::find(conditions.packages, "python", &Package::name);
      python != conditions.packages.end())
    add("Python",
        python->version + (python_release(conditions.packages).ends_with('t') ? ", free-threaded" : ""));
  for (const auto& [name, version] : conditions.built_with) add("built with " + name, version);
  const auto libc = std::ranges::find_if(conditions.libraries,
                                         [](const Library& one) { return one.path.ends_with("/libc.so.6"); });
  if (conditions.cpus == 0) return table;
  add("system", conditions.kernel +
                    (libc == conditions.libraries.end() || !libc->package ? "" : ", " + owner_text(*libc)));
  add("processor", fmt::format("{} x {}", conditions.cpus, conditions.cpu));
  add("GPU",
      conditions.gpu.empty() ? "none" : fmt::format("{}, driver {}", conditions.gpu, conditions.driver));
  return table;
}

std::string tracker_of(const InstalledPackage& package, const Conditions& conditions) {
  static const Pattern tracker(R"((?i)^Project-URL: *[^,]*(issue|tracker|bug)[^,]*, *(https?://[!-~]+))");
  static const Pattern repository(
      R"((?i)^(Project-URL: *[^,]*,|Home-page:|Download-URL:) *(https://(github|gitlab)\.com/[A-Za-z0-9_-]+/[A-Za-z0-9_-]+))");
  constexpr std::string_view folder = "-packages/";
  for (const auto& library : conditions.libraries) {
    const auto end = library.path.rfind(folder);
    if (end == std::string::npos || !library.package || library.package->name != package.name) continue;
    for (const auto& file : os::glob(library.path.substr(0, end + folder.size()),
                                     "*-" + package.version + ".dist-info/METADATA")) {
      const std::string name = file.parent_path().filename();
      if (!normal_name(package.name).starts_with(normal_name(name.substr(0, name.find('-'))))) continue;
      const std::string text = plain_text(os::read_or_empty(file));
      const std::string head = text.substr(0, text.find("\n\n"));
      const auto source = repository.search(head);
      return tracker.found_in(head) || !source ? tracker.extract(head) : source->at(2) + "/issues";
    }
    break;
  }
  return "";
}

}  // namespace crashrate
