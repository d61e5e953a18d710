// The tables of `pip list` and `conda list`, as people paste them into issues.

#include <boost/algorithm/string.hpp>

#include "base/pattern.h"
#include "environments/environment_file.h"
#include "environments/requirements.h"
#include "os/files.h"

namespace crashrate {
namespace {

/// A name, a version and the rest, for each row up to the table's end.
std::vector<Strings> rows_in(std::string_view text) {
  static const Pattern row(
      R"(^ *([A-Za-z0-9_][A-Za-z0-9_.-]*) +v?([0-9][A-Za-z0-9_.+!-]*|custom)( +(.*[^ ]))? *$)");
  std::vector<Strings> rows;
  static const Pattern end("^ *(```|~~~|</|[$>#%(]|Package +Version|$)");
  Strings lines;
  boost::split(lines, text, boost::is_any_of("\n"));
  for (const auto& line : lines) {
    if (const auto found = row.search(line)) {
      rows.push_back({found->at(1), found->at(2), found->at(4)});
    } else if (!rows.empty() && end.found_in(line)) {
      break;
    }
  }
  return rows;
}

void add_pip_row(const Strings& row, Requirements& needs) {
  const std::string& name = row[0];
  const std::string& location = row[2];
  if (normal_name(name) == "pkg-resources") return;
  if (location.find_first_of("/\\") == std::string::npos || contains(location, "-packages")) {
    needs.pip.push_back(name + "==" + row[1]);
  } else if (location.starts_with('/') && os::is_folder(location)) {
    needs.pip.push_back(file_address(location));
  } else {
    add_to(needs.remarks, "{} is left out: it was installed from {}, which is not here.", name, location);
  }
}

void add_conda_row(const Strings& row, Requirements& needs) {
  const Strings rest = split(row[2], " ");
  if (rest.empty()) return;
  if (rest.front() == "pypi_0" || rest.front() == "<pip>") {
    needs.pip.push_back(row[0] + "==" + row[1]);
  } else if (rest.back() == "<develop>") {
    add_to(needs.remarks, "{} is left out: it was installed from a folder.", row[0]);
  } else {
    // conda leaves the column empty for its default channels.
    const std::string channel = rest.size() < 2 || rest[1].starts_with("pkgs/") ? "defaults" : rest[1];
    if (!contains(needs.channels, channel)) needs.channels.push_back(channel);
    add_to(needs.conda, "{}={}={}", row[0], row[1], rest.front());
  }
}

}  // namespace

std::optional<Requirements> read_package_table(const std::string& text) {
  static const Pattern pip_head("^ *Package +Version.*\n *-+ +-+");
  static const Pattern conda_head("^(# )? *Name +Version +Build +Channel");
  static const Pattern python(R"((?i)^(#|Using)? *Python:? *(3\.[0-9]+t?))");

  Requirements needs{.pip_is_complete = true};
  if (const auto head = conda_head.search(text)) {
    for (const auto& row : rows_in(text.substr(text.find(head->front())))) add_conda_row(row, needs);
    if (pip_head.found_in(text))
      needs.remarks.emplace_back(
          "The table of `pip list` is left out: that of `conda list` has pip's packages too.");
  } else if (const auto rule = pip_head.search(text)) {
    needs.python = python.extract(text);
    for (const auto& row : rows_in(text.substr(text.find(rule->front())))) {
      if (normal_name(row[0]) != "python") add_pip_row(row, needs);
    }
  } else {
    return std::nullopt;
  }
  return needs;
}

}  // namespace crashrate
