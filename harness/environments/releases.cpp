#include "environments/releases.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "environments/install.h"
#include "environments/requirements.h"
#include "os/cache.h"
#include "os/command.h"

namespace crashrate {
namespace {

constexpr os::Seconds index_timeout(600);

void require_reached(const os::CommandResult& result, const std::string& name) {
  static const Pattern network(
      "(?i)connection|resolve host|Retrying|timed out|HTTP error|SSL|Could not fetch URL|Download error|not "
      "loaded");
  for (const auto& line : split(result.err, "\n")) {
    // pip wraps the reason in those of three libraries.
    if (network.found_in(line))
      throw Error("the index could not be reached to list {}; check the network and its address: {}", name,
                  one_line(line.substr(contains(line, "[Errno") ? line.find("[Errno") : 0), 300));
  }
}

Releases at_least_two(Releases releases, const std::string& spec, const Strings& all) {
  if (releases.versions.size() >= 2) return releases;
  throw InputError("{} allows {}, and a bisection needs two; the releases run from {} to {}", spec,
                   counted(std::ssize(releases.versions), "release"), all.front(), all.back());
}

/// uv cannot list versions, and its venvs have no pip. Then one that has is made in the cache.
std::string python_with_pip() {
  const auto works = [](const Strings& command) { return os::run_command({command}).succeeded(); };
  if (works({"python3", "-I", "-c", "import pip"})) return "python3";
  return os::cache_entry("pip/" + fingerprint({callers_python()}),
                         [&](const fs::path& folder) {
                           if (!works({"python3", "-I", "-m", "venv", folder}) &&
                               !works({"uv", "venv", "--seed", "--no-project", "--allow-existing", folder}))
                             throw Unavailable(
                                 "a range of versions is read with pip, and python3 has none; install "
                                 "python3-venv or uv");
                         }) /
         "bin/python3";
}

/// Those that a range of pip's allows, oldest first.
Strings allowed_versions(const std::string& range, const Strings& versions) {
  // pip's own copy of `packaging` knows the ecosystem's order and what a specifier allows.
  constexpr auto choose = R"(
import sys
from pip._vendor.packaging.specifiers import SpecifierSet
from pip._vendor.packaging.version import parse
print(*sorted(SpecifierSet(sys.argv[1]).filter(sys.argv[2:], prereleases=True), key=parse))
)";
  const auto chosen = os::run_command({concat({{python_with_pip(), "-I", "-c", choose, range}, versions})});
  if (!chosen.succeeded())
    throw InputError("\"{}\" is not a range of versions; write it like '>=2.5,<2.9'", range);
  return split(chosen.out, " \n");
}

/// The versions that conda lists for a spec, each once.
Strings conda_search(const std::string& spec, const std::string& name, const Requirements& base) {
  const auto conda = find_conda();
  if (!conda) throw Error("--conda needs micromamba, mamba or conda, and none is on the PATH; install one");
  const auto result = os::run_command({concat({{*conda, "search", "--json"}, channel_flags(base), {spec}}),
                                       installer_variables(), index_timeout});
  const auto document = nlohmann::json::parse(result.out, nullptr, false);
  Strings versions;
  if (document.is_object()) {
    const auto& records = document.contains("result") ? document["result"].value("pkgs", nlohmann::json())
                                                      : document.value(name, nlohmann::json());
    for (const auto& record : records) versions.push_back(record.value("version", ""));
  }
  if (versions.empty())
    require_reached({.err = result.err + (contains(result.out, "HTTP") ? "HTTP error" : "")}, name);
  std::ranges::sort(versions);
  versions.erase(std::unique(versions.begin(), versions.end()), versions.end());
  std::ranges::sort(versions, is_older);
  return versions;
}

}  // namespace

bool is_older(const std::string& a, const std::string& b) {
  using Part = std::tuple<int, std::int64_t, std::string>;
  const Part zero{1, 0, ""};
  const auto parts_of = [&](std::string rest) {
    static const Pattern token("^[^0-9a-zA-Z]*([0-9]+|[a-zA-Z]+)");
    std::vector<Part> parts;
    if (!contains(rest, "!")) parts.push_back(zero);
    while (const auto found = token.search(rest)) {
      const std::string& text = found->back();
      Part part{text == "post" ? 2 : 0, text == "dev" ? -1 : 0, text};
      if (const auto number = to_integer(text)) part = {1, *number, ""};
      parts.push_back(part);
      rest.erase(0, found->front().size());
    }
    parts.resize(std::max<std::size_t>(parts.size(), 16), zero);
    return parts;
  };
  return parts_of(a) < parts_of(b);
}

Releases pip_releases(const std::string& spec, const Requirements& base, bool prereleases) {
  static const Pattern requirement(R"(^([A-Za-z0-9][A-Za-z0-9._-]*)(\[[^\]]*\])? *([<>=!~].*)?$)");
  const auto parts = requirement.search(spec);
  if (!parts)
    throw InputError("\"{}\" is not a requirement; write it like 'torch>=2.5,<2.9', in quotes", spec);
  const std::string& name = parts->at(1);

  const auto listed = os::run_command(
      {concat({{python_with_pip(), "-I", "-m", "pip", "index", "versions", "--retries", "1", "--timeout",
                "30", name},
               index_flags(base),
               base.python.empty() ? Strings{} : Strings{"--python-version", with_gil(base.python)},
               base.python.ends_with('t') ? Strings{"--abi", "cp3" + split(base.python, ".t").at(1) + "t"}
                                          : Strings{},
               prereleases ? Strings{"--pre"} : Strings{}}),
       os::current_variables(), index_timeout});
  Strings all = split(Pattern("^Available versions: (.*)").extract(listed.out), ", ");
  if (all.empty()) {
    require_reached(listed, name);
    if (!contains(listed.err, "No matching distribution")) {
      throw Error("pip could not list {} ({}); --pip needs a python3 with pip 21.2 or later", name,
                  one_line(listed.err + listed.failure, 300));
    }
    throw InputError("the index has no package {} for this Python; check its name, or --python", name);
  }
  std::ranges::reverse(all);
  return at_least_two({name + parts->at(2), allowed_versions(parts->at(3), all)}, spec, all);
}

Releases conda_releases(const std::string& spec, Requirements base, bool prereleases) {
  static const Pattern prerelease("(a|b|rc|dev|alpha|beta)[0-9]");
  static const Pattern parts(
      R"(^((.+)::)?([A-Za-z0-9_][A-Za-z0-9_.-]*) *([=<>!~]* *[^=<>!~,| ]+( *[,|] *[=<>!~]* *[^=<>!~,| ]+)*([= ]([^=<>!~ ]+))?)?$)");
  const auto found = parts.search(spec);
  if (!found)
    throw InputError("\"{}\" is not a conda package; write it like 'pyarrow>=12,<17', in quotes", spec);
  const std::string& name = found->at(3);
  if (!found->at(2).empty()) base.channels = {found->at(2)};
  Releases releases{name, conda_search(spec.substr(found->at(1).size()), name, base), found->at(2),
                    found->at(7)};
  std::erase_if(releases.versions,
                [&](const std::string& version) { return !prereleases && prerelease.found_in(version); });
  const Strings all = releases.versions.size() < 2 ? conda_search(name, name, base) : releases.versions;
  if (all.empty())
    throw InputError("the channels have no package {}; check its name, or add --channel", name);
  return at_least_two(releases, spec, all);
}

}  // namespace crashrate
