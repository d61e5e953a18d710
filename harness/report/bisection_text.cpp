#include "report/bisection_text.h"

#include <fmt/ranges.h>

#include "report/phrases.h"

namespace crashrate {
namespace {

std::string change_column(double probability) {
  return probability < 0.0005 ? "" : fmt::format("{:.1f}%", std::min(99.9, 100 * probability));
}

std::string why_set_aside(const Run& run, const VersionRow& row) {
  const auto& groups = run.arms.at(row.arm).groups;
  const auto other =
      std::ranges::find_if(groups, [](const Group& group) { return group.role != Role::fault; });
  if (other == groups.end()) return row.set_aside;
  return other->ending.message.empty() ? describe(other->ending, run.arms[row.arm].conditions)
                                       : other->ending.message;
}

std::string change_sentence(const Bisection& bisection, const Change& change) {
  const Variables verbs{
      {"introduced", "was introduced"}, {"fixed", "was fixed"}, {"fault-changed", "changed into another"}};
  const VersionRow& before = bisection.versions.at(change.before);
  const VersionRow& after = bisection.versions.at(change.after);
  const Words gap = gap_of(bisection, change);
  std::string text = fmt::format("The fault {} ", verbs.at(std::string(name_of(change.kind))));
  text += gap.empty() ? fmt::format("in {}, after {}.", after.name, before.name)
                      : fmt::format("after {} and by {}; {} between them could not be used.", before.name,
                                    after.name, fmt::join(gap, ", "));
  const VersionRow& quiet = change.kind == Turn::introduced ? before : after;
  if (change.kind != Turn::fault_changed && quiet.faults > 0)
    text += fmt::format(" It is rarer in {}, but not absent.", quiet.name);
  if (change.confirmation)
    text +=
        fmt::format(" A comparison of {} confirms it.", counted(change.confirmation->pairs, "fresh pair"));
  return text;
}

}  // namespace

Words gap_of(const Bisection& bisection, const Change& change) {
  Words gap;
  for (int row = change.before + 1; row < change.after; ++row) gap.push_back(bisection.versions.at(row).name);
  return gap;
}

std::vector<Difference> packages_across(const Run& run, const Bisection& bisection, const Change& change) {
  const int before = bisection.versions.at(change.before).arm;
  const int after = bisection.versions.at(change.after).arm;
  if (before < 0 || after < 0) return {};
  return differences(run.arms.at(before).conditions.packages, run.arms.at(after).conditions.packages);
}

Words bisection_table(const Run& run, const Bisection& bisection) {
  const auto& rows = bisection.versions;
  std::size_t width = 10;
  for (const auto& row : rows) width = std::max(width, std::min<std::size_t>(row.name.size(), 44));
  Words lines;
  const auto add = [&](const std::string& name, const std::string& counts, const std::string& change,
                       const std::string& remark) {
    lines.emplace_back(
        fmt::format("  {:<{}}  {:>9}  {:>11}  {}", one_line(name, 44), width, counts, change, remark));
    lines.back().resize(lines.back().find_last_not_of(' ') + 1);
  };
  add("version", "faults", "change here", "");
  const auto is_tried = [](const VersionRow& row) { return row.arm >= 0 || row.trials > 0; };
  for (auto row = rows.begin(); row != rows.end();) {
    if (!is_tried(*row)) {
      double change = 0;
      const auto first = row;
      for (; row != rows.end() && !is_tried(*row); ++row) change += row->change_here;
      add(row - first == 1 ? first->name : fmt::format("({} more)", row - first), "-", change_column(change),
          "");
      continue;
    }
    Words remarks;
    if (!row->set_aside.empty()) remarks.push_back("set aside: " + one_line(why_set_aside(run, *row), 110));
    if (row->confirmed) remarks.emplace_back("mapped as meant");
    if (row->earlier > 0) remarks.push_back(fmt::format("{} known before", row->earlier));
    add(row->name, row->set_aside.empty() ? fmt::format("{}/{}", row->faults, row->trials) : "-",
        change_column(row->change_here), fmt::format("{}", fmt::join(remarks, "; ")));
    ++row;
  }
  return lines;
}

Words bisection_sentences(const Run& run, const Bisection& bisection) {
  Words sentences;
  Words set_aside;
  std::int64_t tried = 0;
  for (const auto& row : bisection.versions) {
    if (!row.set_aside.empty()) set_aside.push_back(row.name);
    tried += row.set_aside.empty() && row.trials > 0 ? 1 : 0;
  }
  if (bisection.verdict == Turn::inconclusive) {
    sentences.push_back(fmt::format("Inconclusive: {}.", bisection.reason));
  } else if (bisection.verdict == Turn::no_fault) {
    sentences.push_back(
        fmt::format("No fault was seen in the {} of {} versions that were tried. At each end its rate could "
                    "still be 1% ({} confidence), "
                    "and between them far higher.",
                    tried, bisection.versions.size(), exact_percent(run.plan.bisect.gamma)));
  } else {
    if (bisection.changes.empty()) {
      sentences.push_back(fmt::format(
          "No change was found, with {} of {} versions tried. This can miss a change of less than fourfold, "
          "and a fault that was fixed and came back.",
          tried, bisection.versions.size()));
    }
    for (const auto& change : bisection.changes) sentences.push_back(change_sentence(bisection, change));
    sentences.push_back(fmt::format("The posterior probability of that is {}, after {}.",
                                    percent(std::min(bisection.posterior, 0.9999)),
                                    counted(trials_in(run), "trial")));
  }
  if (!set_aside.empty())
    sentences.push_back(
        fmt::format("Set aside, so that nothing is known of them: {}.", fmt::join(set_aside, ", ")));
  return concat({sentences, bisection.warnings});
}

}  // namespace crashrate
