#include "environments/recipe_file.h"

#include <yaml-cpp/yaml.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "os/files.h"

namespace crashrate {
namespace {

namespace fs = std::filesystem;

std::string recipe_text(const fs::path& file) {
  constexpr std::uintmax_t largest = 4 << 20;
  if (!os::is_file(file)) throw InputError("there is no file {}", file.string());
  if (fs::file_size(file) > largest)
    throw InputError("{} is over 4 MiB, the limit for an environment file", file.string());
  const std::string text = plain_text(os::read_file(file));
  if (text.find('\0') != std::string::npos) throw InputError("{} is not in UTF-8; save it so", file.string());
  return text;
}

void add_requirements(const fs::path& file, Recipe& recipe, int depth);

/// The installer runs elsewhere, so a relative path is made absolute.
std::string as_location(const std::string& text, const fs::path& folder) {
  std::error_code ignored;
  if (contains(text, "://") || !fs::exists(folder / text, ignored)) return text;
  return "file://" + boost::replace_all_copy(fs::weakly_canonical(folder / text).string(), " ", "%20");
}

void add_requirement(std::string line, const fs::path& folder, Recipe& recipe, int depth) {
  static const Pattern python(R"(^#? *python *(==|=|:)? *([0-9]+\.[0-9]+(\.[0-9]+)?)(\.\*)? *$)",
                              Pattern::Letters::any_case);
  static const Pattern comment(R"((^|\s)#.*)");
  static const Pattern option(
      R"(^(-r|--requirement|-c|--constraint|-f|--find-links|-e|--editable)[ =]*(.+)$)");
  static const Pattern built_elsewhere(R"(^([A-Za-z0-9._-]+) *@ *file://([^#]*))");
  if (const auto found = python.search(line)) {
    recipe.python = found->at(2);
    return;
  }
  if (const auto found = comment.search(line)) line.resize(line.size() - found->front().size());
  line = trim(line);
  // Old Debian and Ubuntu made `pip freeze` list this, though it is no package.
  if (line.empty() || line == "pkg-resources==0.0.0" || line == "pkg_resources==0.0.0") return;

  const auto flag = option.search(line);
  const auto local = built_elsewhere.search(line);
  if (flag && (flag->at(1) == "-r" || flag->at(1) == "--requirement")) {
    add_requirements(folder / flag->at(2), recipe, depth + 1);
  } else if (flag && (flag->at(1) == "-e" || flag->at(1) == "--editable")) {
    // An editable install writes into the user's folder, and would follow its later changes.
    recipe.pip.push_back(as_location(flag->at(2), folder));
  } else if (flag) {
    recipe.pip.push_back(flag->at(1) + " " + as_location(flag->at(2), folder));
  } else if (local && !fs::exists(boost::replace_all_copy(local->at(2), "%20", " "))) {
    recipe.pip.push_back(local->at(1));
    add_to(recipe.remarks,
           "{} is listed by a path that is not here, so its version is left open; "
           "`pip list --format=freeze` would pin it.",
           local->at(1));
  } else {
    recipe.pip.push_back(
        contains(line, "/") || line == "." || line.ends_with(".whl") ? as_location(line, folder) : line);
  }
}

void add_requirements(const fs::path& file, Recipe& recipe, int depth) {
  if (depth > 8) throw InputError("{} is included through -r again and again", file.string());
  const std::string text = boost::replace_all_copy(recipe_text(file), "\\\n", " ");
  const bool from_conda = contains(text, "$ conda create") || contains(text, "@EXPLICIT");
  for (const auto& line : split(text, "\n")) {
    if (!from_conda) {
      add_requirement(line, file.parent_path(), recipe, depth);
    } else if (const auto spec = split(line, "= \t"); spec.size() == 3 && spec[2] == "pypi_0") {
      recipe.pip.push_back(spec[0] + "==" + spec[1]);
    } else if (!spec.empty() && line[0] != '#' && line[0] != '@') {
      recipe.conda.emplace_back(trim(line));
    }
  }
}

void add_conda_file(const fs::path& file, Recipe& recipe) {
  try {
    const YAML::Node document = YAML::Load(recipe_text(file));
    if (!document.IsMap() || !document["dependencies"] || !document["dependencies"].IsSequence()) {
      throw InputError("{} has no list of dependencies, so it is not a conda environment file",
                       file.string());
    }
    for (const auto& channel : document["channels"]) {
      const auto name = channel.as<std::string>();
      if (name != "nodefaults")
        recipe.channels.push_back(name.starts_with('.') ? as_location(name, file.parent_path()) : name);
    }
    for (const auto& entry : document["dependencies"]) {
      if (!entry.IsMap()) {
        recipe.conda.push_back(entry.as<std::string>());
        continue;
      }
      if (!entry["pip"])
        throw InputError("{}:{}: only pip can have a list of its own here", file.string(),
                         entry.Mark().line + 1);
      for (const auto& line : entry["pip"])
        add_requirement(line.as<std::string>(), file.parent_path(), recipe, 0);
    }
    for (const auto& pair : document["variables"])
      recipe.variables[pair.first.as<std::string>()] = pair.second.as<std::string>();
  } catch (const YAML::Exception& error) {
    throw InputError("{}:{}: this is not a valid environment file: {}", file.string(), error.mark.line + 1,
                     error.msg);
  }
}

}  // namespace

bool is_recipe_file(const fs::path& path) {
  return std::ranges::count(Words{".yml", ".yaml", ".txt", ".in", ".lock"}, extension_of(path)) > 0 &&
         !os::is_folder(path);
}

Recipe read_recipe(const fs::path& file) {
  Recipe recipe;
  if (extension_of(file).starts_with(".y")) {
    add_conda_file(file, recipe);
  } else {
    add_requirements(file, recipe, 0);
  }
  for (const auto* specs : {&recipe.conda, &recipe.channels}) {
    for (const auto& spec : *specs) {
      if (spec.starts_with('-'))
        throw InputError("{}: \"{}\" is not a conda package or channel", file.string(), spec);
    }
  }
  if (recipe.conda.empty() && recipe.pip.empty() && recipe.python.empty())
    throw InputError("{} names no package", file.string());
  return recipe;
}

}  // namespace crashrate
