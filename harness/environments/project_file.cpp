// A pyproject.toml, and the uv.lock beside it. uv itself reads all that is its own, so of that this reads
// only what the plan shows.

#include <functional>
#include <sstream>

#include "base/error.h"
#include "base/pattern.h"
#include "base/toml.h"
#include "environments/environment_file.h"
#include "environments/install.h"
#include "environments/requirements.h"
#include "os/files.h"

namespace crashrate {
namespace {

toml::table parse_toml(const fs::path& file) {
  try {
    return toml::parse(package_file_text(file));
  } catch (const toml::parse_error& error) {
    throw InputError("{}:{}: this is not valid TOML: {}", file.string(), error.source().begin.line,
                     error.description());
  }
}

void for_each_item(toml::node_view<const toml::node> list,
                   const std::function<void(toml::node_view<const toml::node>)>& visit) {
  if (!list.is_array()) return;
  for (const auto& item : *list.as_array()) visit(toml::node_view(item));
}

/// The one that the project pins; else the caller's if that will do; else any in the range.
std::string python_for_project(const fs::path& folder, const std::string& range) {
  static const Pattern pinned(R"(^[a-z@-]*(3\.[0-9]+(\.[0-9]+)?t?))");
  if (const auto found = pinned.search(os::read_or_empty(folder / ".python-version"))) return found->at(1);
  const std::string wanted = join(split(range, " "), "");
  const std::string own = callers_python();
  return is_python_in(own, wanted) ? own.substr(0, own.rfind('.')) : wanted;
}

std::string root_of_lock(const toml::table& lock) {
  std::string name;
  for_each_item(lock["package"], [&](auto package) {
    if (package["source"]["virtual"] == "." || package["source"]["editable"] == ".")
      name = package["name"].value_or("");
  });
  return name;
}

/// Without its workspace's lock, a member would get other versions than its owner has.
void require_no_workspace_above(const fs::path& file) {
  const auto member = fs::canonical(file).parent_path();
  for (auto root = member; root.has_relative_path();) {
    root = root.parent_path();
    if (!os::is_file(root / "uv.lock")) continue;
    const toml::table lock = parse_toml(root / "uv.lock");
    const std::string place = member.lexically_relative(root);
    for_each_item(lock["package"], [&](auto package) {
      if (package["source"]["virtual"] == place || package["source"]["editable"] == place)
        throw InputError(
            "{} is a member of the uv workspace in {}; run `uv sync` in the member, and give the workspace's "
            ".venv",
            file.string(), root.string());
    });
  }
}

}  // namespace

bool is_package(const fs::path& pyproject) {
  const toml::table document = parse_toml(pyproject);
  return document["tool"]["uv"]["package"].value_or(document.contains("build-system"));
}

Requirements read_pyproject(const fs::path& file) {
  const toml::table document = parse_toml(file);
  const auto tool = document["tool"];
  bool names_folders = tool["uv"]["workspace"].is_table();
  if (const auto* sources = tool["uv"]["sources"].as_table()) {
    for (const auto& [name, source] : *sources) names_folders |= toml::node_view(source)["path"].is_string();
  }
  if (names_folders)
    throw InputError(
        "{} takes packages from other folders, and has no uv.lock beside it; run `uv lock` there first",
        file.string());
  if (!document["project"])
    throw InputError("{} has no [project] table; write its packages with `{}`, and give that file",
                     file.string(),
                     tool["poetry"] ? "poetry export -o requirements.txt" : "pip freeze > requirements.txt");

  require_no_workspace_above(file);
  for_each_item(document["project"]["dynamic"], [&](auto name) {
    if (name == "dependencies" && !document["build-system"])
      throw InputError("{} does not list its dependencies; give the file that does", file.string());
  });

  Requirements needs{
      .python = python_for_project(file.parent_path(), document["project"]["requires-python"].value_or(""))};
  const auto is_text = [](const toml::node& node) { return node.is_string(); };
  const auto* group = document["dependency-groups"]["dev"].as_array();
  if (tool["uv"] || os::is_file(file.parent_path() / "uv.toml") ||
      (group != nullptr && !std::ranges::all_of(*group, is_text))) {
    needs.lock = file;
    needs.remarks.emplace_back("by uv, what `uv sync` would install; no lock is written beside the file");
    return needs;
  }
  // The rest is standard, and needs no uv.
  const auto add = [&](auto line) { add_requirement(line.value_or(""), file, needs); };
  for_each_item(document["project"]["dependencies"], add);
  for_each_item(document["dependency-groups"]["dev"], add);
  // As uv does, so that the stack and a bundle have the project's own files.
  if (is_package(file)) needs.pip.push_back("-e " + file_address(file.parent_path()));
  return needs;
}

Requirements read_uv_lock(const fs::path& file) {
  const toml::table lock = parse_toml(file);
  Requirements needs{.python = python_for_project(file.parent_path(), lock["requires-python"].value_or("")),
                     .lock = file};
  Strings packages;
  for_each_item(lock["package"], [&](auto package) {
    if (!package["source"]["virtual"])
      add_to(packages, "{} {}", package["name"].value_or(""), package["version"].value_or(""));
    // A later install, or a replay, must look where the lock did.
    const std::string index = package["source"]["registry"].value_or("");
    const std::string line = "--extra-index-url " + index;
    if (contains(index, "://") && !contains(index, "//pypi.org/") && !contains(needs.pip, line))
      needs.pip.push_back(line);
  });
  if (!packages.empty())
    add_to(needs.remarks, "by uv, those that this machine needs of: {}", first_few(packages));
  return needs;
}

std::string stand_in_project(const fs::path& lock) {
  if (lock.filename() == "uv.lock" && os::is_file(lock.parent_path() / "pyproject.toml")) return "";
  const toml::table read = parse_toml(lock);
  const toml::table project{
      {"project", toml::table{{"name", root_of_lock(read)},
                              {"version", "0"},
                              {"requires-python", read["requires-python"].value_or(">=3")}}}};
  return (std::ostringstream() << project).str();
}

}  // namespace crashrate
