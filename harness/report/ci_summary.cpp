#include <boost/algorithm/string/replace.hpp>

#include "explain/owner.h"
#include "report/ci.h"
#include "report/phrases.h"
#include "report/sections.h"

namespace crashrate {
namespace {

std::string percent_encoded(std::string_view text, std::string_view special) {
  std::string encoded;
  for (const char c : text)
    encoded += contains(special, {&c, 1}) ? fmt::format("%{:02X}", c) : std::string(1, c);
  return encoded;
}

std::string annotation(std::string_view level, const Variables& properties, std::string_view message) {
  Strings pairs;
  for (const auto& [name, value] : properties)
    add_to(pairs, "{}={}", name, percent_encoded(one_line(value, 250), "%:,"));
  return fmt::format("::{} {}::{}\n", level, join(pairs, ","),
                     percent_encoded(printable(trim(message)), "%\n"));
}

/// The first arm that failed with the same bug, which may be the arm itself.
const Arm* first_with_bug_of(const Arm& arm, const Run& run) {
  const Group* ours = surprising_group(arm);
  // With no stack, all crashes of one signal look alike.
  if (ours == nullptr || culprit_of(ours->ending) == nullptr) return &arm;
  return &*std::ranges::find_if(run.arms, [&](const Arm& other) {
    const Group* theirs = surprising_group(other);
    return theirs != nullptr && theirs->bug == ours->bug;
  });
}

/// The line that crashed, or else the case's own file.
Variables place_to_annotate(const Arm& arm, const fs::path& workspace) {
  const Group* group = workspace.empty() ? nullptr : surprising_group(arm);
  const auto place =
      group == nullptr ? std::nullopt : location_within(workspace, group->ending, arm.conditions);
  const fs::path own = arm.spec.file.empty() ? arm.spec.work.source : arm.spec.file;
  const std::string file = (place ? fs::path(place->file) : own).lexically_relative(workspace);
  if (file.empty() || file.starts_with("..")) return {};
  if (!place || place->line == 0 || place->cell > 0) return {{"file", file}};
  return {{"file", file}, {"line", std::to_string(place->line)}};
}

template <typename Visit>
void for_each_new_change(const History& history, Visit visit) {
  for (const auto& series : history.series) {
    if (!series.changes.empty() &&
        series.runs.at(series.changes.back().alarm.raised).run == history.latest_run)
      visit(series, series.changes.back());
  }
}

}  // namespace

Document ci_summary(const Run& run, bool no_skips) {
  doc::Table table{{"case", "result", "why"}};
  Document details;
  for (const auto& arm : run.arms) {
    const bool failed = status_of(arm) == Status::failed;
    const Arm& first = *first_with_bug_of(arm, run);
    table.rows.push_back(
        {{one_line(label(arm.spec), 120)},
         {.text = std::string(name_of(status_of(arm))), .strong = failed},
         {&first == &arm ? status_sentence(arm, run.confidence)
                         : fmt::format("The same bug as in {}. {}", one_line(label(first.spec), 120),
                                       headline(arm, run.confidence))}});
    if (failed && &first == &arm) details.push_back(arm_section(arm, run.confidence, Detail::brief));
  }
  Document body{table};
  if (no_skips && std::ranges::any_of(run.arms, has_skips))
    body.emplace_back(doc::Text{"Not everything could run, and --no-skips makes that an error.",
                                doc::Text::Style::warning});
  return {doc::section("crashrate run " + run.id, body + details)};
}

Document ci_summary(const History& history) {
  Document document;
  for_each_new_change(history, [&](const Series& series, const RateChange& change) {
    document.push_back(doc::section("A change in " + one_line(label(series.spec), 120),
                                    change_document(series, change, Detail::brief)));
  });
  return document;
}

std::string annotations(const Run& run, bool no_skips, const fs::path& workspace) {
  std::string lines;
  for (const auto& arm : run.arms) {
    const bool is_error = status_of(arm) == Status::failed || (no_skips && has_skips(arm));
    if ((!is_error && status_of(arm) == Status::passed) || first_with_bug_of(arm, run) != &arm) continue;
    Strings cases;
    for (const auto& other : run.arms) {
      if (first_with_bug_of(other, run) == &arm) cases.push_back(label(other.spec));
    }
    Variables properties = place_to_annotate(arm, workspace);
    properties["title"] = first_few(cases, 5);
    lines +=
        annotation(is_error ? "error" : "warning", properties,
                   status_sentence(arm, run.confidence) + "\n" +
                       to_terminal(group_items(arm, run.confidence, Detail::brief) + onset_command(arm)));
  }
  return lines;
}

std::string annotations(const History& history) {
  std::string lines;
  for_each_new_change(history, [&](const Series& series, const RateChange& change) {
    lines += annotation("warning", {{"title", "A change in " + label(series.spec)}},
                        to_terminal(change_document(series, change, Detail::brief)));
  });
  return lines;
}

std::string without_commands(std::string_view text) {
  // The runner skips any Unicode white space before "::", and finds "##[" anywhere in a line.
  std::string safe;
  bool at_start = true;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (at_start && text.substr(at).starts_with("::")) safe += '\\';
    safe += text[at];
    at_start = text[at] == '\n' || (at_start && std::isgraph(static_cast<unsigned char>(text[at])) == 0);
  }
  return boost::replace_all_copy(safe, "##[", "##\\[");
}

}  // namespace crashrate
