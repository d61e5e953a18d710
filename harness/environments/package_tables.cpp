// The tables of `pip list` and `conda list`, as people paste them into issues.
#include <boost/algorithm/string.hpp>

#include "base/pattern.h"
#include "environments/environment_file.h"
#include "environments/packages.h"
#include "environments/requirements.h"
#include "os/files.h"

namespace crashrate {
namespace {

struct Row {
  std::string name;
  std::string version;
  std::string rest;
};

/// The rows that follow the head, up to the end of a quotation or the next command. Each other line is
/// remarked on.
std::vector<Row> rows_after(const std::string& head, const std::string& text, const Pattern& rest,
                            Requirements& needs) {
  static const Pattern row(
      R"(^ *([A-Za-z0-9_][A-Za-z0-9_.-]*) +v?([0-9][A-Za-z0-9_.+!-]*|custom)( +(.*[^ ]))? *$)");
  static const Pattern end(R"(^ *(```|~~~|</|[$>%] |\([^ ]+\) |(# *)?(Package|Name) +Version))");
  static const Pattern filler(R"(^ *(#|\[notice\]|[^A-Za-z0-9]*$))");
  Strings lines;
  boost::split(lines, text.substr(text.find(head) + head.size()), boost::is_any_of("\n"));
  std::vector<Row> rows;
  Strings unread;
  for (const auto& line : std::span(lines).subspan(1)) {
    if (end.found_in(line) && !rows.empty()) break;
    const auto found = row.search(line.substr(0, line.find(" #")));
    if (found && rest.found_in(found->at(4))) {
      rows.push_back({found->at(1), found->at(2), found->at(4)});
    } else if (!filler.found_in(line)) {
      add_to(unread, "\"{}\"", one_line(join(split(line, " "), " "), 50));
    }
  }
  if (!unread.empty())
    add_to(needs.remarks, "These lines are not rows of the table, and are left out: {}", first_few(unread));
  return rows;
}

void add_pip_row(const Row& row, Requirements& needs) {
  // With -v, the folder of an editable project comes before its site-packages and its installer.
  static const Pattern later_columns(R"( +(/|[A-Za-z]:\\).*| +(pip|uv|conda|poetry|[Pp]oetry [0-9.]+)$)");
  static const Pattern build_number("^[0-9]+ +");
  if (contains(Strings{"pkg-resources", "python"}, normal_name(row.name))) return;
  const std::string location = later_columns.replace(build_number.replace(row.rest, ""), "");
  if (location.find_first_of("/\\") == std::string::npos || contains(location, "-packages")) {
    add_pin(row.name + "==" + row.version, needs);
  } else if (location.starts_with('/') && os::is_folder(location)) {
    needs.pip.push_back(file_address(location));
  } else {
    add_to(needs.remarks, "{} is left out: it was installed from {}, which is not here.", row.name, location);
  }
}

void add_conda_row(const Row& row, Requirements& needs) {
  const Strings rest = split(row.rest, " ");
  if (rest.front() == "pypi_0" || rest.front() == "<pip>") {
    add_pin(row.name + "==" + row.version, needs);
  } else if (rest.back() == "<develop>") {
    add_to(needs.remarks, "{} is left out: it was installed from a folder.", row.name);
  } else {
    // conda leaves the column empty for its default channels.
    const std::string channel = rest.size() < 2 || rest[1].starts_with("pkgs/") ? "defaults" : rest[1];
    if (!contains(needs.channels, channel)) needs.channels.push_back(channel);
    add_to(needs.conda, "{}={}={}", row.name, row.version, rest.front());
  }
}

}  // namespace

std::optional<Requirements> read_package_table(const std::string& pasted) {
  static const Pattern other_space("\t|\xC2\xA0");
  static const Pattern pip_head("^ *Package +Version.*\n *-+ +-+");
  static const Pattern pip_rest(R"(^([0-9]+)? *($|/|~|[A-Za-z]:\\))");
  static const Pattern conda_head("^(# )? *Name +Version +Build +Channel");
  static const Pattern conda_rest("^[^ ]+( +[^ ]+)?$");
  static const Pattern python(R"((?i)^(#|Using)? *Python:? *(3\.[0-9]+t?))");
  const std::string text = other_space.replace(pasted, " ");
  Requirements needs{.pip_is_complete = true};
  if (const auto head = conda_head.search(text)) {
    for (const auto& row : rows_after(head->front(), text, conda_rest, needs)) add_conda_row(row, needs);
    if (pip_head.found_in(text))
      needs.remarks.emplace_back(
          "The table of `pip list` is left out: that of `conda list` has pip's packages too.");
  } else if (const auto rule = pip_head.search(text)) {
    needs.python = python.extract(text);
    for (const auto& row : rows_after(rule->front(), text, pip_rest, needs)) add_pip_row(row, needs);
  } else {
    return std::nullopt;
  }
  return needs;
}

}  // namespace crashrate
